# OWL-ViT at the size of tests/modeling/vit/owlvit, whose weights are random.
_BASE_: [owlvit_b32]

ViT: {width: 32, num_layers: 2, num_heads: 2, patch_size: 16, grid: 6}
ClipTextTower: {width: 16, num_layers: 2, num_heads: 2}
image_size: 96
