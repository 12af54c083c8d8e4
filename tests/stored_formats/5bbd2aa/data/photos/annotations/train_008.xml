<annotation>
  <filename>train_008.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>circle</name><bndbox><xmin>78</xmin><ymin>21</ymin><xmax>118</xmax><ymax>61</ymax></bndbox></object>
  <object><name>triangle</name><bndbox><xmin>4</xmin><ymin>19</ymin><xmax>36</xmax><ymax>51</ymax></bndbox></object>
  <object><name>circle</name><bndbox><xmin>69</xmin><ymin>69</ymin><xmax>125</xmax><ymax>125</ymax></bndbox></object>
</annotation>
