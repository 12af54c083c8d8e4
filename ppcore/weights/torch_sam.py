"""From the SAM 2 of `transformers` to ppcore's, in which linear maps that follow each other are one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppcore.errors import UserError
from ppcore.structures import Array
from ppcore.weights.files import Weights
from ppcore.weights.torch_names import Rule, apply_rules

# Video's memory, with its test for a hidden object, and prompts that are masks.
_SPARE = re.compile(
    r"^(memory_|mask_downsample|object_pointer|temporal_|occlusion_|no_object_|no_memory_positional)"
    r"|pred_obj_score_head|\.mask_embed\."
)

_RULES: list[Rule] = [
    (r"^vision_encoder\.backbone\.", "backbone."),
    (r"patch_embed\.projection", "patch_embedding"),
    (r"pos_embed$", "image_positions"),
    (r"pos_embed_window$", "window_positions"),
    (r"(blocks\.\d+)\.layer_norm1", r"\1.attention_norm"),
    (r"(blocks\.\d+)\.layer_norm2", r"\1.mlp_norm"),
    (r"(blocks\.\d+)\.attn\.proj", r"\1.attention_output"),
    (r"(blocks\.\d+)\.proj\.", r"\1.shortcut."),
    (r"(blocks\.\d+)\.mlp\.proj_in", r"\1.expand"),
    (r"(blocks\.\d+)\.mlp\.proj_out", r"\1.contract"),
    (r"^prompt_encoder\.shared_embedding\..*", "decoder.point_waves"),
    (r"^shared_image_embedding\..*", "decoder.grid_waves"),
    (r"^mask_decoder\.(transformer\.)?", "decoder."),
    (r"self_attn", "among_tokens"),
    (r"cross_attn_token_to_image", "from_image"),
    (r"cross_attn_image_to_token", "to_image"),
    (r"final_attn_token_to_image", "last_look"),
    (r"layer_norm_final_attn", "last_norm"),
    (r"upscale_layer_norm", "middle_norm"),
    (r"layer_norm(\d)", lambda found: f"norms.{int(found[1]) - 1}"),
    (r"\b([qkvo])_proj", lambda found: {"q": "query", "k": "key", "v": "value", "o": "output"}[found[1]]),
    (r"output_hypernetworks_mlps", "mask_heads"),
    (r"iou_prediction_head", "quality_head"),
    (r"(mask_heads\.\d|quality_head)\.layers\.0", r"\1.layers.1"),
    (r"(mask_heads\.\d|quality_head)\.proj_out", r"\1.layers.2"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.1"),
]


def from_transformers(weights: Weights) -> dict[str, Array]:
    """The tensors of `Sam`, from those of a `Sam2Model` or a `Sam2VideoModel`."""
    theirs = {
        name: np.asarray(each, np.float32)
        for name, each in weights.tensors.items()
        if not _SPARE.search(name)
    }
    try:
        ours = _take_neck(theirs) | _take_tokens(theirs) | _take_upscaling(theirs)
    except KeyError as error:
        raise UserError(
            f"{weights.path}: has no tensor {error.args[0]}. Name a SAM 2 checkpoint of transformers, "
            "such as hf://facebook/sam2.1-hiera-tiny."
        ) from None
    for name, values in theirs.items():
        name = apply_rules(name, _RULES)
        values = values.T if values.ndim == 2 and name.endswith(".weight") else values
        parts = ("query", "key", "value") if "attn.qkv" in name else ("",)
        for part, piece in zip(parts, np.split(values, len(parts), axis=-1), strict=True):
            ours[name.replace("attn.qkv", part)] = piece
    return {name: np.ascontiguousarray(values) for name, values in ours.items()}


def settings_from(config: Mapping[str, Any]) -> dict[str, Any]:
    """The model's size by dotted key, as far as a checkpoint's `config.json` states it."""
    encoder = (config.get("vision_config") or {}).get("backbone_config") or {}
    decoder = config.get("mask_decoder_config") or {}
    settings = {
        "Sam.side": (config.get("prompt_encoder_config") or {}).get("image_size"),
        "Hiera.width": encoder.get("hidden_size"),
        "Hiera.num_heads": encoder.get("num_attention_heads_per_stage", [None])[0],
        "Hiera.depths": encoder.get("blocks_per_stage"),
        "Hiera.windows": encoder.get("window_size_per_stage"),
        "Hiera.global_blocks": encoder.get("global_attention_blocks"),
        "Hiera.grid": encoder.get("window_positional_embedding_background_size", [None])[0],
        "SamDecoder.width": decoder.get("hidden_size"),
        "SamDecoder.num_heads": decoder.get("num_attention_heads"),
        "SamDecoder.mlp_width": decoder.get("mlp_dim"),
    }
    return {key: value for key, value in settings.items() if value is not None}


def _take_neck(theirs: dict[str, Array]) -> dict[str, Array]:
    """Its 1x1 convolutions, with all that is applied or added to their maps whatever the prompt."""

    def take(name: str) -> tuple[Array, Array]:
        return theirs.pop(f"{name}.weight")[:, :, 0, 0].T, theirs.pop(f"{name}.bias")

    ours: dict[str, Array] = {}
    for number, level in enumerate(("coarsest", "coarse", "middle", "fine")):
        weight, bias = take(f"vision_encoder.neck.convs.{number}")
        if level in ("middle", "fine"):
            narrowing, shift = take(f"mask_decoder.conv_s{3 - number}")
            weight, bias = weight @ narrowing, bias @ narrowing + shift
        ours |= {f"{level}.weight": weight, f"{level}.bias": bias}
    constants = theirs.pop("no_memory_embedding") + theirs.pop("prompt_encoder.no_mask_embed.weight")
    return ours | {"coarse.bias": ours["coarse.bias"] + constants.ravel()}


def _take_tokens(theirs: dict[str, Array]) -> dict[str, Array]:
    tables = {
        "decoder.marks": ("prompt_encoder.not_a_point_embed", "prompt_encoder.point_embed"),
        "decoder.answers": (
            "mask_decoder.obj_score_token",
            "mask_decoder.iou_token",
            "mask_decoder.mask_tokens",
        ),
    }
    return {
        name: np.concatenate([theirs.pop(f"{part}.weight") for part in parts])
        for name, parts in tables.items()
    }


def _take_upscaling(theirs: dict[str, Array]) -> dict[str, Array]:
    ours: dict[str, Array] = {}
    for number, name in enumerate(("decoder.to_middle", "decoder.to_fine"), start=1):
        weight, bias = (
            theirs.pop(f"mask_decoder.upscale_conv{number}.{leaf}") for leaf in ("weight", "bias")
        )
        ours[f"{name}.weight"] = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        ours[f"{name}.bias"] = np.tile(bias, 4)
    return ours
