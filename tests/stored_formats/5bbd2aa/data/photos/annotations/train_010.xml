<annotation>
  <filename>train_010.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>circle</name><bndbox><xmin>64</xmin><ymin>66</ymin><xmax>125</xmax><ymax>127</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>16</xmin><ymin>7</ymin><xmax>63</xmax><ymax>54</ymax></bndbox></object>
  <object><name>square</name><bndbox><xmin>1</xmin><ymin>66</ymin><xmax>59</xmax><ymax>124</ymax></bndbox></object>
</annotation>
