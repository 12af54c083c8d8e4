# The most accurate quick detector, with DINOv2 beside its backbone:
#   ppcore train -c quick_l --data FOLDER --eval
_BASE_: [_base_/quick_l.yml]

recipe: QuickRecipe
QuickRecipe:
  step_cost: 3
