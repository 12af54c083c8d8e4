# What the anomaly models share. They are fitted without gradients, so there is no schedule.
_BASE_: [../runtime.yml]

architecture: PatchMemory

# The share of good parts that the threshold may reject.
max_false_rejects: 0.02

# Each photo is squeezed, whole, into a square of this side. For tiny defects, add -o slice_size=SIDE.
image_size: &image_size 280

EvalReader:
  batch_size: 1
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: false, interp: 3}
    - NormalizeImage: {}
    - Permute: {}
