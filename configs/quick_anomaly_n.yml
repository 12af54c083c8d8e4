# A faster anomaly model than quick_anomaly, which misses more:
#   ppcore train -c quick_anomaly_n --data FOLDER --eval
_BASE_: [_base_/quick_anomaly.yml]

# EfficientNet-Lite0 trained on ImageNet, from the timm project (Apache-2.0).
pretrain_weights: hf://timm/efficientnet_lite0.ra_in1k@29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609

PatchMemory:
  backbone: EfficientNetLite
  memory_size: 8192
  neighbourhood: 3
EfficientNetLite:
  return_idx: [1, 2]

image_size: &image_size 256
