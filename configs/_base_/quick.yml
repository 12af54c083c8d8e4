# What the quick detectors share. Their recipe replaces some of these values to suit the data.
_BASE_: [../runtime.yml]

# EfficientNet-Lite0 trained on ImageNet, from the timm project (Apache-2.0).
pretrain_weights: hf://timm/efficientnet_lite0.ra_in1k@29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609

architecture: Detector
Detector:
  backbone: EfficientNetLite
  neck: LightFPN
  head: PointHead
  frozen_stride: 4  # early features carry over as they are, and need no backward pass
  freeze_norm: true  # a batch of 8 gives noisy statistics
  backbone_lr: 0.05  # at the head's rate, it forgets what it knew of ImageNet

LightFPN:
  out_channels: 80
  min_stride: 8
  max_stride: 64

PointHead:
  bins: 12
  snap_to_edges: true
  edge_channels: 16
  score_weight: 2.0
  softmax_weight: 0.3
  assigner: {name: NearestCellAssigner, topk: 9}
  nms: {name: MultiClassNMS, score_threshold: 0.02, nms_threshold: 0.6, nms_top_k: 1000}

metric: auto
map_type: integral

epoch: auto
snapshot_epoch: auto
use_ema: true
LearningRate:
  base_lr: 0.008
  schedulers:
    - {name: LinearWarmup, share: 0.05, start_factor: 0.05}
    - {name: CosineDecay, min_lr_ratio: 0.02}
OptimizerBuilder:
  optimizer: {type: Muon, weight_decay: 0.05, decay_norms_and_biases: false}
  clip_grad_by_norm: 10.0

# The long side at which the model sees a photo.
image_size: &image_size 416
# The side of the squares that it trains on, which are cut from photos at about that scale.
crop_size: &crop_size 288
# OpenCV's code for how photos are resized: 1 is linear, and 3 averages areas.
interpolation: &interpolation 1

TrainReader:
  batch_size: 8
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: true, interp: *interpolation}
    - RandomDistort: {hue: [-5, 5, 0.5], saturation: [0.6, 1.4, 0.5], contrast: [0.7, 1.3, 0.5], brightness: [0.6, 1.4, 0.5]}
    - RandomFlip: {}
    - Collage: {size: *crop_size}
    - NormalizeImage: {}
    - Permute: {}

EvalReader:
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: true, interp: *interpolation}
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms:
    - PadBatch: {pad_to_stride: 32}
