# The quick detector, with keypoints for each object:
#   ppcore train -c quick_pose --data FOLDER --eval
_BASE_: [_base_/quick_shapes.yml]

shape: keypoints
PointHead:
  branch: KeypointBranch
recipe: QuickRecipe
