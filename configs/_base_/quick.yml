# What the quick detectors share. Their recipe replaces some of these values to suit the data.
_BASE_: [../runtime.yml]

# ResNet-18 trained on ImageNet, from the timm project (Apache-2.0).
pretrain_weights: hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf

architecture: Detector
Detector:
  backbone: ResNet
  neck: LightFPN
  head: PointHead

ResNet:
  depth: 18
  num_stages: 3  # the last stage would be three quarters of the weights
  return_idx: [1, 2]
  freeze_at: 1  # early features carry over as they are, and need no backward pass
  freeze_norm: false
  lr_mult_list: [2.0, 2.0, 2.0]  # these weights are several times the size of the neck's

LightFPN:
  out_channels: 96
  max_stride: 64

PointHead:
  bins: 12
  snap_to_edges: true
  nms: {name: MultiClassNMS, score_threshold: 0.02, nms_threshold: 0.5, nms_top_k: 1000}

metric: auto
map_type: integral

epoch: auto
snapshot_epoch: auto
use_ema: true
LearningRate:
  base_lr: 0.003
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
