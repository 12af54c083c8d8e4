# The network of quick_l.
_BASE_: [quick.yml]

Detector:
  frozen_stride: 0  # the run is long enough to improve on the earliest features

LightFPN:
  out_channels: 128
