# The quick detector, shrunk to learn the drawn shapes of `make demo` from scratch.
_BASE_: [quick.yml]

pretrain_weights: null
ResNet:
  num_stages: 2
  return_idx: [1]
  freeze_at: -1
  lr_mult_list: [1.0, 1.0]

LightFPN:
  out_channels: 64
  max_stride: 16

image_size: 128
crop_size: 96
epoch: 16
