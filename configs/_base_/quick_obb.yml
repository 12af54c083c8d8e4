# The network of quick_obb.
_BASE_: [quick_shapes.yml]

PointHead:
  branch: RotationBranch

# Under plain L1, a majority of upright boxes drives the branch to a constant, and no box is ever turned.
RotationBranch:
  smoothing: 0.3
  weight: 6.0
