# What the image classifiers share.
_BASE_: [../runtime.yml]

architecture: ImageClassifier

epoch: auto
snapshot_epoch: auto
keep_checkpoints: 1
LearningRate:
  base_lr: 0.001
  schedulers:
    - {name: LinearWarmup, share: 0.05, start_factor: 0.05}
    - {name: CosineDecay}
OptimizerBuilder:
  optimizer: {type: AdamW, weight_decay: 0.05, decay_norms_and_biases: false}

# Each photo is squeezed, whole, into a square of this side.
image_size: &image_size 168

TrainReader:
  batch_size: 16
  drop_last: false
  sample_transforms: &as_seen
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: false, interp: 3}
    - NormalizeImage: {}
    - Permute: {}
EvalReader:
  batch_size: 8
  sample_transforms: *as_seen
