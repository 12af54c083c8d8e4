# The network of quick_n.
_BASE_: [quick.yml]

# MobileNetV4-Conv-S trained on ImageNet, from the timm project (Apache-2.0).
pretrain_weights: hf://timm/mobilenetv4_conv_small.e2400_r224_in1k@331fb803779522b685cf942e15f914fb6741c1eb

Detector:
  backbone: MobileNetV4
  backbone_lr: 0.02  # its weights are less than half the size of EfficientNet's

LightFPN:
  out_channels: 48
