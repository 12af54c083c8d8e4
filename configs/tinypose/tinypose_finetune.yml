# TinyPose, from its checkpoint for people (Apache-2.0). It needs keypoints, and runs on a detector's boxes:
#   ppcore train -c tinypose_finetune --data FOLDER --eval
_BASE_: [../runtime.yml, ../_base_/finetune.yml]

pretrain_weights: https://bj.bcebos.com/v1/paddledet/models/keypoint/tinypose_enhance/tinypose_128x96.pdparams

architecture: TopDownHRNet
TopDownHRNet:
  backbone: LiteHRNet
  flip: false
LiteHRNet: {network_type: wider_naive, return_idx: [0]}
KeyPointMSELoss: {loss_scale: 1}
recipe: null

LearningRate:
  base_lr: 0.002
  reference_batch_size: 16

# The [width, height] that each object is fitted into.
trainsize: &trainsize [96, 128]

TrainReader:
  batch_size: 16
  sample_transforms:
    - Decode: {}
    - TopDownRandomShiftBboxCenter: {shift_factor: 0.1}
    - TopDownGetRandomScaleRotation: {rot_factor: 30, scale_factor: 0.25}
    - TopDownRandomFlip: {}
    - TopDownAffine: {trainsize: *trainsize, use_udp: true}
    - RandomDistort: {}
    - ToHeatmapsTopDown_DARK: {sigma: 1.5}
    - NormalizeImage: {}
    - Permute: {}

EvalReader:  # prediction uses it too
  batch_size: 16
  sample_transforms:
    - Decode: {}
    - TopDownAffine: {trainsize: *trainsize, use_udp: true}
    - NormalizeImage: {}
    - Permute: {}
