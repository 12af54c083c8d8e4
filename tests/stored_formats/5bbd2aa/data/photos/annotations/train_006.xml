<annotation>
  <filename>train_006.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>triangle</name><bndbox><xmin>80</xmin><ymin>27</ymin><xmax>112</xmax><ymax>59</ymax></bndbox></object>
</annotation>
