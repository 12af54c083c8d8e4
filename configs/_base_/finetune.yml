# Lay this over a COCO config to fine-tune on a small set of your own, given with --data.
TrainDataset: null
EvalDataset: null
num_classes: null
class_names: null
weights: null  # evaluate and predict with this run's final model

# Fits the input size and the augmentation to the data. What a file based on this one sets stays as it is set.
recipe: FineTuneRecipe

epoch: auto
snapshot_epoch: auto
use_ema: true

LearningRate:
  base_lr: 0.0005
  reference_batch_size: 8
  schedulers:
    - {name: LinearWarmup, share: 0.05, start_factor: 0.05}
    - {name: CosineDecay, min_lr_ratio: 0.02}
OptimizerBuilder:
  optimizer: {type: AdamW, weight_decay: 0.01}
  regularizer: null

TrainReader:
  batch_size: 8
