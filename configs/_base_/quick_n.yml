# The network of quick_n.
_BASE_: [quick.yml]

# Pretrained channels are cut before training, and the others are refitted to make up for them. The first
# layers lose most, as they work on the largest maps.
Prune:
  layers: {backbone: 0.5, backbone.conv1: 0.75, backbone.res2.*.branch2a: 0.75}
  again: false

LightFPN:
  out_channels: 48
