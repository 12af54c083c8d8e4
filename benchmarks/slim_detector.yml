# A student for `quick`, with a half-width MobileNet and no pretrained weights.
_BASE_: [quick]

pretrain_weights: null
Detector:
  backbone: MobileNet
  frozen_stride: 0
  freeze_norm: false
  backbone_lr: 1.0
MobileNet:
  scale: 0.5
  feature_maps: [5, 11]
epoch: 5
