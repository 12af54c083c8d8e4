# Pass or fail for each photo, from photos of good parts alone:
#   ppcore train -c quick_anomaly --data FOLDER --eval
_BASE_: [_base_/quick_anomaly.yml]

# DINOv2-small, from Meta (Apache-2.0).
pretrain_weights: hf://facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056

PatchMemory:
  backbone: ViT
  memory_size: 8192
ViT:
  num_layers: 9  # the last three tell what a thing is, and less of how it looks
  grid: 37  # as it was trained, so that every image_size is resampled from the original
