<annotation>
  <filename>train_003.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>triangle</name><bndbox><xmin>3</xmin><ymin>66</ymin><xmax>63</xmax><ymax>126</ymax></bndbox></object>
</annotation>
