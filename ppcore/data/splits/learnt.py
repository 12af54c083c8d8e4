"""The fact `learnt`: four bytes of a hash for each example that a model was trained on."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppcore.structures import Array


def remember(contents: Iterable[object], *earlier: Mapping[str, Any]) -> dict[str, str]:
    """The fact for these examples, and for those in the `earlier` facts."""
    known = np.unique(np.concatenate([_fingerprints(contents), *map(_stored, earlier)]))
    return {"learnt": base64.b64encode(known.astype("<u4").tobytes()).decode()}


def is_learnt(contents: Iterable[object], facts: Mapping[str, Any]) -> Array:
    """[N] bool"""
    return np.isin(_fingerprints(contents), _stored(facts))


def _fingerprints(contents: Iterable[object]) -> Array:
    return np.frombuffer(
        b"".join(hashlib.sha256(ascii(each).encode()).digest()[:4] for each in contents), "<u4"
    )


def _stored(facts: Mapping[str, Any]) -> Array:
    return np.frombuffer(base64.b64decode(facts.get("learnt", "")), "<u4")
