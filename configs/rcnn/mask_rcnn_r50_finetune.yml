# Mask R-CNN with ResNet-50 and FPN, from its COCO checkpoint (Apache-2.0). It needs outlines or masks:
#   ppcore train -c mask_rcnn_r50_finetune --data FOLDER --eval
_BASE_: [_base_/rcnn.yml]

pretrain_weights: https://paddledet.bj.bcebos.com/models/mask_rcnn_r50_fpn_1x_coco.pdparams

architecture: MaskRCNN
shape: mask
MaskRCNN:
  neck: FPN
MaskHead:
  roi_extractor: {name: RoIAlign, resolution: 14, half_pixel: true}

TrainReader:
  sample_transforms:
    - Decode: {}
    - RandomDistort: {}
    - RandomFlip: {}
    - CropMasks: {size: 112}
