# The quick detector on a network of half the cost, for boards and video:
#   ppcore train -c quick_n --data FOLDER --eval
_BASE_: [_base_/quick_n.yml]

recipe: QuickRecipe
