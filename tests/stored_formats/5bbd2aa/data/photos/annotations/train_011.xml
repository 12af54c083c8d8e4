<annotation>
  <filename>train_011.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>circle</name><bndbox><xmin>91</xmin><ymin>24</ymin><xmax>116</xmax><ymax>49</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>5</xmin><ymin>17</ymin><xmax>47</xmax><ymax>59</ymax></bndbox></object>
</annotation>
