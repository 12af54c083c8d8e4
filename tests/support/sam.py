"""A SAM that needs no download. Its weights are random, so its masks are noise, but always the same."""

from tests.support import ROOT

TINY_SAM = ROOT / "tests/modeling/sam/tiny"
"""For `ppcore.outliner(weights=)` and `ppcore.label(mask_weights=)`."""
