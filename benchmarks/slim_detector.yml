# A student for `quick`, with a sixth of its FLOPs and no pretrained weights.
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

# The plain variant, as its teacher is.
recipe: null
PointHead:
  {bins: 0, snap_to_edges: false, score_weight: 1.0, softmax_weight: 0.0, assigner: {topk: 6}}
LearningRate: {base_lr: 0.003}
OptimizerBuilder: {optimizer: {type: AdamW}}
LightFPN: {out_channels: 64}
