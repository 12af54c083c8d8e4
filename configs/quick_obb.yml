# The quick detector, with rotated boxes:
#   ppcore train -c quick_obb --data FOLDER --eval
_BASE_: [_base_/quick_obb.yml]

shape: rotated
recipe: QuickRecipe
