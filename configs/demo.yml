# The quick detector on half a ResNet-18, to learn the drawn shapes of `make demo` from scratch.
_BASE_: [quick.yml]

pretrain_weights: null
Detector:
  backbone: ResNet
  frozen_stride: 0
  freeze_norm: false
  backbone_lr: 1.0
ResNet:
  depth: 18
  num_stages: 2
  return_idx: [1]
  freeze_at: -1
  freeze_norm: false

LightFPN:
  out_channels: 64
  min_stride: null
  max_stride: 16

LearningRate:
  base_lr: 0.003

image_size: 128
crop_size: 96
epoch: 16
