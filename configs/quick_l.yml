# The quick detector for the best score, which takes about three times as long to train:
#   ppcore train -c quick_l --data FOLDER --eval
_BASE_: [_base_/quick_l.yml]

recipe: QuickRecipe
QuickRecipe:
  effort: 2
