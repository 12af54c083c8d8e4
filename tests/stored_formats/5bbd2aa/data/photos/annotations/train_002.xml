<annotation>
  <filename>train_002.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>triangle</name><bndbox><xmin>91</xmin><ymin>84</ymin><xmax>124</xmax><ymax>117</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>79</xmin><ymin>26</ymin><xmax>101</xmax><ymax>48</ymax></bndbox></object>
</annotation>
