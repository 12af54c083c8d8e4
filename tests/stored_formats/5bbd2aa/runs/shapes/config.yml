architecture: PPYOLOE
CSPResNet:
  layers: [1, 1]
  channels: [16, 16, 24]
  return_idx: [1]
  act: relu
  use_alpha: true
CustomCSPPAN:
  out_channels: [24]
  block_num: 1
  spp: true
  act: relu
PPYOLOEHead:
  reg_max: 8
  static_assigner_epoch: 2
  nms:
    name: MultiClassNMS
    score_threshold: 0.02
    nms_threshold: 0.55
    nms_top_k: 1000
metric: VOC
map_type: integral
epoch: 4
snapshot_epoch: 2
LearningRate:
  base_lr: 0.001
  schedulers:
    - name: CosineDecay
OptimizerBuilder:
  optimizer:
    type: AdamW
    weight_decay: 0.05
TrainReader:
  batch_size: 8
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 128
        keep_ratio: true
    - NormalizeImage: {}
    - Permute: {}
EvalReader:
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 128
        keep_ratio: true
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms:
    - PadBatch:
        pad_to_stride: 32
TrainDataset:
  name: LabelledFolder
  path: data/photos
  split: train
EvalDataset:
  name: LabelledFolder
  path: data/photos
  split: val
save_dir: runs
pretrain_weights: start.pdparams
log_iter: 1
num_classes: 3
