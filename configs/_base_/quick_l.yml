# The network of quick_l.
_BASE_: [quick.yml]

ResNet:
  freeze_at: 0  # the run is long enough to improve on the features at stride 8

LightFPN:
  out_channels: 128
