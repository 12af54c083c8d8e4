# What quick_seg, quick_obb and quick_pose share: quick, with augmentations that their recipe can switch on.
_BASE_: [quick.yml]

image_size: &image_size 416
crop_size: &crop_size 288
interpolation: &interpolation 1

LightFPN:
  out_channels: 64  # narrower, to pay for the branch

RandomTurn:
  prob: 0
CopyPaste:
  prob: 0

TrainReader:
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: true, interp: *interpolation}
    - RandomDistort: {hue: [-5, 5, 0.5], saturation: [0.6, 1.4, 0.5], contrast: [0.7, 1.3, 0.5], brightness: [0.6, 1.4, 0.5]}
    - RandomFlip: {}
    - RandomTurn: {}
    - Collage: {size: *crop_size}
    - CopyPaste: {}
    - NormalizeImage: {}
    - Permute: {}
