device: auto
worker_num: auto
save_dir: runs
log_iter: 50
snapshot_epoch: 1000
pretrain_weights: null
architecture: YOLOv3
YOLOv3:
  backbone: ResNet
  neck: LightFPN
  yolo_head: PointHead
  post_process: null
ResNet:
  depth: 18
  num_stages: 2
  return_idx: [0, 1]
  freeze_at: -1
  freeze_norm: false
  lr_mult_list: [2.0, 2.0, 2.0]
LightFPN:
  out_channels: 8
  max_stride: 16
PointHead:
  bins: 12
  snap_to_edges: true
  nms:
    name: MultiClassNMS
    score_threshold: 0.02
    nms_threshold: 0.5
    nms_top_k: 1000
  branch: MaskBranch
  min_stride: 8
metric: auto
map_type: integral
use_ema: true
LearningRate:
  base_lr: 0.02
  schedulers:
    - name: LinearWarmup
      share: 0.05
      start_factor: 0.05
    - name: CosineDecay
      min_lr_ratio: 0.02
OptimizerBuilder:
  optimizer:
    type: Muon
    weight_decay: 0.05
    decay_norms_and_biases: false
  clip_grad_by_norm: 10.0
TrainReader:
  batch_size: 4
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 96
        keep_ratio: true
        interp: 1
    - RandomDistort:
        hue: [-5, 5, 0.5]
        saturation: [0.6, 1.4, 0.5]
        contrast: [0.7, 1.3, 0.5]
        brightness: [0.6, 1.4, 0.5]
    - RandomFlip: {}
    - RandomTurn: {}
    - Collage:
        size: 96
    - CopyPaste: {}
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms:
    - CropMasks: {}
EvalReader:
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 96
        keep_ratio: true
        interp: 1
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms:
    - PadBatch:
        pad_to_stride: 32
RandomTurn:
  prob: 0
CopyPaste:
  prob: 0
shape: mask
TrainDataset:
  name: LabelledFolder
  path: data/bars
  split: train
EvalDataset:
  name: LabelledFolder
  path: data/bars
  split: val
Prune:
  layers:
    backbone: 0.875
  again: false
max_iters: 300
Collage:
  scale: [0.86, 1.16]
  close_up: 0
num_classes: 2
