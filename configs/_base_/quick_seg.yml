# The network of quick_seg.
_BASE_: [quick_shapes.yml]

# The level at stride 4 gives the masks their edges. It predicts boxes only if the objects are tiny.
LightFPN:
  min_stride: 4
PointHead:
  branch: MaskBranch
  min_stride: 8

TrainReader:
  batch_transforms:
    - CropMasks: {}
