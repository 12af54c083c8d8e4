# What the R-CNNs share: a ResNet under a feature pyramid, and readers that give square images.
_BASE_: [../../runtime.yml, ../../_base_/finetune.yml]

RPNHead:
  anchor_generator: {name: AnchorGenerator, anchor_sizes: [[32], [64], [128], [256], [512]]}
  train_proposal: {name: ProposalGenerator, pre_nms_top_n: 2000, post_nms_top_n: 1000, nms_thresh: 0.7}
  test_proposal: {name: ProposalGenerator, pre_nms_top_n: 1000, post_nms_top_n: 300, nms_thresh: 0.7}
BBoxHead:
  roi_extractor: {name: RoIAlign, resolution: 7, half_pixel: true}
BBoxAssigner:
  batch_size_per_im: 128

LearningRate:
  base_lr: 0.0002
  reference_batch_size: 4
OptimizerBuilder:
  clip_grad_by_norm: 10

# The side of the square that evaluation and prediction resize to.
image_size: &image_size 640

TrainReader:
  batch_size: 4
  sample_transforms:
    - Decode: {}
    - RandomDistort: {}
    - RandomFlip: {}
  batch_transforms:
    - BatchRandomResize: {target_size: [448, 512, 576, 640, 704, 768], keep_ratio: false, interp: 1}
    - NormalizeImage: {}
    - Permute: {}

EvalReader:  # prediction uses it too
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: false}
    - NormalizeImage: {}
    - Permute: {}
