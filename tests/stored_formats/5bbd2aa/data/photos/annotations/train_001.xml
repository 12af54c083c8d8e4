<annotation>
  <filename>train_001.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>square</name><bndbox><xmin>73</xmin><ymin>4</ymin><xmax>121</xmax><ymax>52</ymax></bndbox></object>
  <object><name>square</name><bndbox><xmin>22</xmin><ymin>11</ymin><xmax>56</xmax><ymax>45</ymax></bndbox></object>
</annotation>
