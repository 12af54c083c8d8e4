# SAM 2.1 tiny. It outlines what a box or a click points at, with no training:
#   ppcore label LABELLED --masks --output_dir outlined/
_BASE_: [../runtime.yml]

# Meta's checkpoint (Apache-2.0, 156 MB). The network's size follows the config.json beside the weights.
weights: hf://facebook/sam2.1-hiera-tiny@de431c4043854a71d8101e17995dfe596bf101a5

architecture: Sam
