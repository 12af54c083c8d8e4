# The quick detector on ResNet-18, for those who start from a ResNet's weights. CHANGELOG.md points here.
_BASE_: [quick]

pretrain_weights: hf://timm/resnet18.a1_in1k
Detector: {backbone: ResNet, frozen_stride: 8, freeze_norm: false, backbone_lr: 2.0}
ResNet: {depth: 18, num_stages: 3, return_idx: [0, 1, 2], freeze_norm: false}
PointHead: {score_weight: 1.0, softmax_weight: 0.0, assigner: {name: NearestCellAssigner, topk: 6}}
LearningRate: {base_lr: 0.003}
