<annotation>
  <filename>train_005.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>triangle</name><bndbox><xmin>76</xmin><ymin>17</ymin><xmax>122</xmax><ymax>63</ymax></bndbox></object>
  <object><name>square</name><bndbox><xmin>20</xmin><ymin>64</ymin><xmax>50</xmax><ymax>94</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>65</xmin><ymin>88</ymin><xmax>102</xmax><ymax>125</ymax></bndbox></object>
</annotation>
