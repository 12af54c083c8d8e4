<annotation>
  <filename>train_000.jpg</filename>
  <size><width>128</width><height>128</height></size>
  <object><name>circle</name><bndbox><xmin>10</xmin><ymin>9</ymin><xmax>50</xmax><ymax>49</ymax></bndbox></object>
</annotation>
