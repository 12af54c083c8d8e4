device: auto
save_dir: runs
log_iter: 100
snapshot_epoch: auto
architecture: LineRecognizer
LineRecognizer:
  backbone: CRNNBackbone
  neck:
    name: LSTMNeck
    hidden_size: 8
    num_layers: 1
    residual: true
  head: CTCHead
max_text_length: 25
LearningRate:
  base_lr: 0.006
  schedulers:
    - name: LinearWarmup
      share: 0.03
      start_factor: 0.1
    - name: CosineDecay
OptimizerBuilder:
  optimizer:
    type: AdamW
    weight_decay: 0.05
    decay_norms_and_biases: false
  clip_grad_by_norm: 10.0
TrainReader:
  batch_size: 8
  sample_transforms:
    - Decode: {}
    - RecAug:
        reverse_prob: 0
        blur_prob: 0.2
    - RecResizeImg:
        image_shape: [3, 32, 40]
        standardise: true
EvalReader:
  batch_size: 32
  sample_transforms:
    - Decode: {}
    - RecResizeImg:
        image_shape: [3, 32, 40]
        standardise: true
        max_width: 2048
TestReader:
  batch_size: 1
  sample_transforms:
    - Decode: {}
    - RecResizeImg:
        image_shape: [3, 32, 40]
        standardise: true
        max_width: 2048
TrainDataset:
  name: SimpleDataSet
  label_file_list: data/lines/list.txt
  split: train
EvalDataset:
  name: SimpleDataSet
  label_file_list: data/lines/list.txt
  split: unseen
CRNNBackbone:
  channels: [4, 8, 8, 16]
max_iters: 300
num_classes: 4
