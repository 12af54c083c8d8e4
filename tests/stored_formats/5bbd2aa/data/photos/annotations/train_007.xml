<annotation>
  <filename>train_007.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>triangle</name><bndbox><xmin>11</xmin><ymin>14</ymin><xmax>55</xmax><ymax>58</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>16</xmin><ymin>75</ymin><xmax>58</xmax><ymax>117</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>87</xmin><ymin>82</ymin><xmax>109</xmax><ymax>104</ymax></bndbox></object>
</annotation>
