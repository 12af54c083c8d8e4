# A Faster R-CNN that is light enough to train on a CPU, from timm's ImageNet weights (Apache-2.0):
#   ppcore train -c faster_rcnn_r18_finetune --data FOLDER --eval
_BASE_: [faster_rcnn_r50_finetune.yml]

pretrain_weights: hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf

ResNet:
  depth: 18
FPN:
  out_channel: 64
  norm_type: gn
TwoFCHead:
  out_channel: 256
RPNHead:
  anchor_generator: {anchor_sizes: [[16], [32], [64], [128], [256]]}
  train_proposal: {pre_nms_top_n: 500, post_nms_top_n: 300}
  test_proposal: {pre_nms_top_n: 300, post_nms_top_n: 150}
BBoxAssigner:
  batch_size_per_im: 64

LearningRate:
  base_lr: 0.0007

image_size: 320
TrainReader:
  batch_transforms:
    - BatchRandomResize: {target_size: [224, 256, 288, 320, 352, 384], keep_ratio: false, interp: 1}
    - NormalizeImage: {}
    - Permute: {}
