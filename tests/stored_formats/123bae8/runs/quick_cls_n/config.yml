device: auto
worker_num: auto
save_dir: runs
log_iter: 50
snapshot_epoch: 1000
architecture: ImageClassifier
keep_checkpoints: 1
LearningRate:
  base_lr: 0.005
  schedulers:
    - name: LinearWarmup
      share: 0.05
      start_factor: 0.05
    - name: CosineDecay
OptimizerBuilder:
  optimizer:
    type: AdamW
    weight_decay: 0.05
    decay_norms_and_biases: false
TrainReader:
  batch_size: 16
  drop_last: true
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 32
        keep_ratio: false
        interp: 3
    - RandomDistort:
        hue: [-5, 5, 0.5]
        saturation: [0.6, 1.4, 0.5]
        contrast: [0.7, 1.3, 0.5]
        brightness: [0.6, 1.4, 0.5]
    - RandomFlip: {}
    - NormalizeImage: {}
    - Permute: {}
EvalReader:
  batch_size: 8
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 32
        keep_ratio: false
        interp: 3
    - NormalizeImage: {}
    - Permute: {}
pretrain_weights: null
ImageClassifier:
  backbone: ResNet
  backbone_lr: 0.2
ResNet:
  depth: 18
  return_idx: [0]
  freeze_at: -1
  freeze_norm: false
  num_stages: 1
TrainDataset:
  name: ClassFolder
  path: data/classes
  split: train
EvalDataset:
  name: ClassFolder
  path: data/classes
  split: val
Prune:
  layers:
    backbone: 0.875
  again: false
max_iters: 40
num_classes: 2
