# A smaller and faster classifier than quick_cls, which takes longer to train and is less often right:
#   ppcore train -c quick_cls_n --data FOLDER --eval
_BASE_: [_base_/quick_cls.yml]

# ResNet-18 trained on ImageNet, from the timm project (Apache-2.0).
pretrain_weights: hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf

ImageClassifier:
  backbone: ResNet
  backbone_lr: 0.2
ResNet:
  depth: 18
  return_idx: [3]
  freeze_at: 1  # early features carry over as they are, and need no backward pass
  freeze_norm: false

LearningRate:
  base_lr: 0.005

image_size: &image_size 160

TrainReader:
  drop_last: true
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: false, interp: 3}
    - RandomDistort: {hue: [-5, 5, 0.5], saturation: [0.6, 1.4, 0.5], contrast: [0.7, 1.3, 0.5], brightness: [0.6, 1.4, 0.5]}
    - RandomFlip: {}
    - NormalizeImage: {}
    - Permute: {}
