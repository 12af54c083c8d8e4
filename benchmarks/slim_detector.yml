# A student for `quick`, with a sixth of its FLOPs and no pretrained weights.
_BASE_: [quick]

pretrain_weights: null
Detector:
  backbone: MobileNet
MobileNet:
  scale: 0.5
  feature_maps: [5, 11]
epoch: 5

# The plain variant, as its teacher is.
recipe: null
PointHead: {bins: 0, snap_to_edges: false}
OptimizerBuilder: {optimizer: {type: AdamW}}
LightFPN: {out_channels: 64}
