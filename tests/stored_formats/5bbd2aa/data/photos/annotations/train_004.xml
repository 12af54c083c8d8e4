<annotation>
  <filename>train_004.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>circle</name><bndbox><xmin>67</xmin><ymin>65</ymin><xmax>126</xmax><ymax>124</ymax></bndbox></object>
  <object><name>circle</name><bndbox><xmin>83</xmin><ymin>20</ymin><xmax>125</xmax><ymax>62</ymax></bndbox></object>
</annotation>
