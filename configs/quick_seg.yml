# The quick detector, with a mask for each object:
#   ppcore train -c quick_seg --data FOLDER --eval
_BASE_: [_base_/quick_seg.yml]

shape: mask
recipe: QuickRecipe
