"""Labelling photos with a model.

`photos` finds them, a `labeller` looks at each once, `calibration` learns from the examples which scores
to trust, `objects` turns scores into sure and doubtful boxes, and `run` writes the set.
The `outliner` gives masks, which `outlining` adds to those boxes or, in `outline_run`, to a set's.
"""
