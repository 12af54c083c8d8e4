# YOLOX-s, from its COCO checkpoint (Apache-2.0):
#   ppcore train -c yolox_s_finetune --data FOLDER --eval
_BASE_: [../runtime.yml, ../_base_/finetune.yml]

pretrain_weights: https://paddledet.bj.bcebos.com/models/yolox_s_300e_coco.pdparams

architecture: YOLOX
norm_type: sync_bn
depth_mult: 0.33
width_mult: 0.5
YOLOXHead:
  l1_epoch: 0  # as in the last epochs of its training on COCO
  assigner: {name: SimOTAAssigner, use_vfl: false}
  nms: {name: MultiClassNMS, score_threshold: 0.01, nms_threshold: 0.65, nms_top_k: 1000, keep_top_k: 300}

# The side of the square that each image is fitted into. YOLOX sees pixels from 0 to 255.
image_size: &image_size 640

TrainReader:
  sample_transforms:
    - Decode: {}
    - RandomDistort: {}
    - RandomExpand: {fill_value: 114, ratio: 2}
    - RandomCrop: {}
    - RandomFlip: {}
    - PadResize: {target_size: *image_size}
  batch_transforms:
    - BatchRandomResize: {target_size: [480, 512, 544, 576, 608, 640, 672, 704], keep_ratio: false, interp: 1}
    - NormalizeImage: {is_scale: false, norm_type: none}
    - Permute: {}

EvalReader:  # prediction uses it too
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: true}
    - Pad: {size: *image_size, fill_value: 114}
    - Permute: {}
