# The network of quick_l.
_BASE_: [quick.yml]

Detector:
  guide: Guide

Guide:
  # DINOv2-small, from Meta (Apache-2.0).
  weights: hf://facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056
ViT:
  grid: 37  # as it was trained, so that every size is resampled from the original

LightFPN:
  out_channels: 128
