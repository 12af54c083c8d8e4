# OWL-ViT B/32. It finds what you name, with no training:
#   ppcore infer -c owlvit_b32 --prompt cone "cube=a purple cube" --infer_img photo.jpg
_BASE_: [../runtime.yml]

# Google's checkpoint (Apache-2.0, 613 MB).
weights: hf://google/owlvit-base-patch32@cbc355fb364588351c5d51c7f74465e8e7ec6f72

architecture: OwlViT
ViT: {family: clip, width: 768, num_layers: 12, num_heads: 12, patch_size: 32, grid: 24}
MultiClassNMS: {score_threshold: 0.005, nms_threshold: 0.5}

# Photos are stretched to this square.
image_size: &image_size 768

EvalReader:  # prediction uses it too
  sample_transforms:
    - Decode: {}
    - Resize: {target_size: *image_size, keep_ratio: false, interp: 3}
    - NormalizeImage: {mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711]}
    - Permute: {}
