<annotation>
  <filename>train_009.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>square</name><bndbox><xmin>85</xmin><ymin>85</ymin><xmax>125</xmax><ymax>125</ymax></bndbox></object>
  <object><name>circle</name><bndbox><xmin>14</xmin><ymin>9</ymin><xmax>50</xmax><ymax>45</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>18</xmin><ymin>64</ymin><xmax>43</xmax><ymax>89</ymax></bndbox></object>
</annotation>
