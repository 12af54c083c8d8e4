# Faster R-CNN with ResNet-50 and FPN, from its COCO checkpoint (Apache-2.0):
#   ppcore train -c faster_rcnn_r50_finetune --data FOLDER --eval
_BASE_: [_base_/rcnn.yml]

pretrain_weights: https://paddledet.bj.bcebos.com/models/faster_rcnn_r50_fpn_1x_coco.pdparams

architecture: FasterRCNN
FasterRCNN:
  neck: FPN
