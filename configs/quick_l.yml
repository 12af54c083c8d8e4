# A wider quick detector, which trains for 1.5 times as many epochs:
#   ppcore train -c quick_l --data FOLDER --eval
_BASE_: [_base_/quick_l.yml]

recipe: QuickRecipe
QuickRecipe:
  effort: 1.5
