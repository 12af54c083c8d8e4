# A class for each photo, from a folder for each class:
#   ppcore train -c quick_cls --data FOLDER --eval
_BASE_: [_base_/quick_cls.yml]

# DINOv2-small, from Meta (Apache-2.0).
pretrain_weights: hf://facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056

# A frozen backbone sees each photo once, as long as TrainReader has just the transforms of EvalReader.
freeze: backbone

ImageClassifier:
  backbone: ViT
  dropout: 0.3
  label_smoothing: 0.0
  backbone_lr: 0.01
ViT:
  grid: 37  # as it was trained, so that every image_size is resampled from the original
