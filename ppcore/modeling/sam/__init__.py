"""SAM 2 for still images: the outline of whatever a box or a click points at."""
