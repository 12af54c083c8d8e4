"""From the DINOv2, CLIP and OWL-ViT of `transformers` to ppcore's one vision transformer."""

import math

import cv2
import numpy as np

from ppcore.structures import Array

_LAYER_PARTS = {
    r"(?:attention\.attention\.query|\w+\.q_proj)": "query",
    r"(?:attention\.attention\.key|\w+\.k_proj)": "key",
    r"(?:attention\.attention\.value|\w+\.v_proj)": "value",
    r"(?:attention\.output\.dense|\w+\.o(?:ut)?_proj)": "attention_output",
    r"(?:layer_)?norm1": "attention_norm",
    r"(?:layer_)?norm2": "mlp_norm",
    r"layer_scale1\.lambda1": "attention_scale.weight",
    r"layer_scale2\.lambda1": "mlp_scale.weight",
    r"mlp\.fc1": "expand",
    r"mlp\.fc2": "contract",
}

LAYERS: list[tuple[str, str]] = [
    (rf"^encoder\.layers?\.(\d+)\.{theirs}", rf"layers.\1.{ours}") for theirs, ours in _LAYER_PARTS.items()
]

VIT: list[tuple[str, str]] = [
    (r"^(dinov2|(owlvit\.)?vision_model)\.", ""),
    (r"^embeddings\.(cls_token|class_embedding)$", "class_token"),
    (r"^embeddings\.position_embedding(s|\.weight)$", "grid_positions"),
    (r"^embeddings\.patch_embedding(s\.projection)?\.", "patch_embedding."),
    (r"^pre_laye?rnorm\.", "input_norm."),  # CLIP's checkpoints misspell it
    (r"^(post_)?layernorm\.", "norm."),
    *LAYERS,
]

OWLVIT: list[tuple[str, str]] = [
    (r"^owlvit\.vision_model\.", ""),
    *((theirs, f"backbone.{ours}") for theirs, ours in VIT[1:]),
]

VIT_SPARE = r"embeddings\.mask_token$"
"""Only DINOv2's own pretraining hides patches."""


def refitted(name: str, values: Array, shape: tuple[int, ...]) -> tuple[Array, str]:
    """A ViT's class token or position embeddings in the model's `shape`, and a note for the report."""
    if name.rpartition(".")[2] not in ("class_token", "grid_positions") or values.shape[-1:] != shape[2:]:
        return values, ""
    rows = values.reshape(-1, shape[2])
    if len(rows) == shape[1]:
        return rows[None], ""
    old, new = math.isqrt(len(rows) - 1), math.isqrt(shape[1] - 1)
    if not (old and new and old**2 == len(rows) - 1):
        return values, ""
    channels = rows[1:].T.reshape(-1, old, old)
    resampled = [cv2.resize(channel, (new, new), interpolation=cv2.INTER_CUBIC) for channel in channels]
    patches = np.reshape(resampled, (len(channels), -1)).T
    return np.concatenate([rows[:1], patches])[None], f" (resampled from {old} to {new} patches a side)"
