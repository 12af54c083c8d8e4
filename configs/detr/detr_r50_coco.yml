# DETR with ResNet-50, on COCO. It finds everyday objects with no training:
#   ppcore infer -c detr_r50_coco --infer_img photo.jpg
_BASE_: [../runtime.yml, ../datasets/coco.yml]

# Meta's and timm's checkpoints (Apache-2.0): the finished detector, and its starting point (ImageNet).
weights: hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
pretrain_weights: hf://timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef

architecture: DETR
ResNet: {depth: 50, return_idx: [3], lr_mult_list: [0.1, 0.1, 0.1, 0.1]}

epoch: 500
snapshot_epoch: 10
LearningRate:
  base_lr: 0.0001
  reference_batch_size: 16
  schedulers:
    - {name: PiecewiseDecay, milestones: [400]}
OptimizerBuilder:
  optimizer: {type: AdamW, weight_decay: 0.0001}
  clip_grad_by_norm: 0.1

# Evaluation and prediction fit the short and the long side within these.
image_size: &image_size [800, 1333]

TrainReader:
  batch_size: 2
  sample_transforms:
    - Decode: {}
    - RandomCrop: {prob: 0.5}
    - RandomFlip: {}
  batch_transforms:
    - BatchRandomResize:
        target_size: [[480, 1333], [544, 1333], [608, 1333], [672, 1333], [736, 1333], [800, 1333]]
        keep_ratio: true
        interp: 1
    - NormalizeImage: {}
    - Permute: {}
    - PadBatch: {}

EvalReader:  # prediction uses it too
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: true}
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms:
    - PadBatch: {}
