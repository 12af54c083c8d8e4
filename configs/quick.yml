# A small detector for a laptop and a few hundred photos:
#   ppcore train -c quick --data FOLDER --eval
_BASE_: [_base_/quick.yml]

# Fits the sizes, the augmentation and the run's length to the data. Whatever is set in this file, in a file
# based on it, or with -o, stays as it is set.
recipe: QuickRecipe
