# DETR with ResNet-50, from its COCO checkpoint (Apache-2.0):
#   ppcore train -c detr_r50_finetune --data FOLDER --eval
_BASE_: [detr_r50_coco.yml, ../_base_/finetune_transformer.yml]

pretrain_weights: hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b

OptimizerBuilder:
  optimizer:
    param_groups:
      - {params: [score_head], learning_rate: 20}  # the rows of new classes start from nothing
