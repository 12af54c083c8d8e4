"""Two-stage detectors: proposals, and the heads that look at each of them."""
