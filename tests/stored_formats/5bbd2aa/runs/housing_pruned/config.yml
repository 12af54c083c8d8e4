device: auto
save_dir: runs
log_iter: 200
snapshot_epoch: auto
architecture: MLP
MLP:
  hidden: [32, 32]
  dropout: 0.1
max_iters: 20
worker_num: 0
LearningRate:
  base_lr: 0.005
  schedulers:
    - name: LinearWarmup
      share: 0.05
    - name: CosineDecay
      min_lr_ratio: 0.02
  reference_batch_size: null
OptimizerBuilder:
  optimizer:
    type: AdamW
    weight_decay: 0.05
TrainReader:
  batch_size: 8
EvalReader:
  batch_size: 256
TrainDataset:
  name: CSVDataSet
  path: data/table.csv
  split: train
EvalDataset:
  name: CSVDataSet
  path: data/table.csv
  split: val
num_features: 5
num_targets: 1
pretrain_weights: runs/housing/model_final.pdparams
Prune:
  ratio: 0.5
Distill: {}
