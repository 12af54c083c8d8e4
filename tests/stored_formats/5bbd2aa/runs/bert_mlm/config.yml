device: auto
save_dir: runs
log_iter: 20
snapshot_epoch: 1
epoch: 3
worker_num: 0
keep_checkpoints: 1
LearningRate:
  base_lr: 0.01
  schedulers:
    - name: LinearWarmup
      share: 0.1
      start_factor: 0
    - name: CosineDecay
OptimizerBuilder:
  optimizer:
    type: AdamW
    weight_decay: 0.01
    decay_norms_and_biases: false
  clip_grad_by_norm: 1.0
TrainReader:
  batch_size: 16
  drop_last: false
  sample_transforms:
    - MaskTokens: {}
EvalReader:
  batch_size: 4
architecture: MaskedLanguageModel
pretrain_weights: MaskedLM
weights: 'hf://google-bert/bert-base-uncased'
TrainDataset:
  name: TextDataSet
  path: data/texts.tsv
  split: train
EvalDataset:
  name: TextDataSet
  path: data/texts.tsv
  split: unseen
TextEncoder:
  family: bert
  vocab_size: 100
  hidden_size: 8
  num_layers: 2
  num_heads: 2
  intermediate_size: 12
  max_positions: 24
  num_segments: 2
  act: gelu
  dropout: 0.1
  attention_dropout: 0.1
  norm_epsilon: 1.0e-12
