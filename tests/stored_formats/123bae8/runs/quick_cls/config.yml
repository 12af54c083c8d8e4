device: auto
worker_num: auto
save_dir: runs
log_iter: 50
snapshot_epoch: 1000
architecture: ImageClassifier
keep_checkpoints: 1
LearningRate:
  base_lr: 0.02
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
  drop_last: false
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 56
        keep_ratio: false
        interp: 3
    - NormalizeImage: {}
    - Permute: {}
EvalReader:
  batch_size: 8
  sample_transforms:
    - Decode: {}
    - Resize:
        target_size: 56
        keep_ratio: false
        interp: 3
    - NormalizeImage: {}
    - Permute: {}
pretrain_weights: null
freeze: backbone
ImageClassifier:
  backbone: ViT
  dropout: 0.3
  label_smoothing: 0.0
  backbone_lr: 0.01
ViT:
  grid: 4
  width: 16
  num_layers: 1
  num_heads: 2
TrainDataset:
  name: ClassFolder
  path: data/classes
  split: train
EvalDataset:
  name: ClassFolder
  path: data/classes
  split: val
max_iters: 40
num_classes: 2
