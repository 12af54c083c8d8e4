"""Built-in renamings from well-known PyTorch networks to the layers of ppcore's.

They rename layers only. A tensor's own name, such as `running_mean`, keeps PyTorch's spelling.
"""

import re
from collections.abc import Callable, Collection, Sequence
from string import ascii_lowercase
from typing import TypeAlias

from ppcore.weights.torch_bert import BERT
from ppcore.weights.torch_vit import OWLVIT, VIT

Rule: TypeAlias = tuple[str, str | Callable[[re.Match[str]], str]]
"""A regular expression and its replacement, as `re.sub` takes them."""

_TRANSFORMERS_TO_TORCHVISION: list[Rule] = [
    (r"^resnet\.", ""),
    (r"embedder\.embedder\.convolution", "conv1"),
    (r"embedder\.embedder\.normalization", "bn1"),
    (r"encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.convolution", lambda found: f".conv{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.normalization", lambda found: f".bn{int(found[1]) + 1}"),
    (r"\.shortcut\.convolution", ".downsample.0"),
    (r"\.shortcut\.normalization", ".downsample.1"),
]

_TIMM_STEM: list[Rule] = [
    (r"^conv_stem\.", "stem.conv."),
    (r"^bn1\.", "stem.bn."),
    (r"^blocks\.(\d)\.", r"blocks\1."),
]
_MOBILENET_V4: list[Rule] = [*_TIMM_STEM, (r"\.bn1\.", ".bn.")]
_EFFICIENTNET: list[Rule] = [
    *_TIMM_STEM,
    # The first block does not widen, so timm numbers its layers differently.
    (r"^blocks0\.0\.conv_pw\.", "blocks0.0.pw_proj.conv."),
    (r"^blocks0\.0\.bn1\.", "blocks0.0.dw_mid.bn."),
    (r"^blocks0\.0\.bn2\.", "blocks0.0.pw_proj.bn."),
    (r"\.conv_pw\.", ".pw_exp.conv."),
    (r"\.bn1\.", ".pw_exp.bn."),
    (r"\.conv_dw\.", ".dw_mid.conv."),
    (r"\.bn2\.", ".dw_mid.bn."),
    (r"\.conv_pwl\.", ".pw_proj.conv."),
    (r"\.bn3\.", ".pw_proj.bn."),
]

_DETR: list[Rule] = [
    (r"^model\.backbone\.(conv_encoder\.)?model\.|^backbone\.0\.body\.", "backbone."),
    (r"^model\.(encoder|decoder)\.", r"transformer.\1."),
    (r"^model\.input_projection|^input_proj\b", "transformer.input_proj"),
    (r"^model\.query_position_embeddings|^query_embed", "transformer.query_pos_embed"),
    (r"^class_labels_classifier|^class_embed", "detr_head.score_head"),
    (r"^bbox_predictor|^bbox_embed", "detr_head.bbox_head"),
    (r"\.self_attn_layer_norm", ".norm1"),
    (r"(\.encoder\..*)\.final_layer_norm|(\.decoder\..*)\.encoder_attn_layer_norm", r"\1\2.norm2"),
    (r"\.final_layer_norm", ".norm3"),
    (r"\.(encoder_attn|multihead_attn)\.", ".cross_attn."),
    (r"\.fc([12])\.", r".linear\1."),
    (r"\.decoder\.layernorm", ".decoder.norm"),
]


def apply_rules(name: str, rules: Sequence[Rule]) -> str:
    """Pass a name through each rule in turn."""
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def built_in_maps(names: Collection[str]) -> dict[str, list[Rule]]:
    """The rules to try on a state dict with these names, by the title that a report gives them."""
    resnet = _resnet([apply_rules(name, _TRANSFORMERS_TO_TORCHVISION) for name in names])
    return {
        "matching names": [],
        "the timm and torchvision ResNet map": resnet,
        "the transformers ResNet map": [*_TRANSFORMERS_TO_TORCHVISION, *resnet],
        "the DETR map": [*_DETR, *_TRANSFORMERS_TO_TORCHVISION, *resnet],
        "the timm EfficientNet map": _EFFICIENTNET,
        "the timm MobileNetV4 map": _MOBILENET_V4,
        "the BERT map": [*BERT],
        "the ViT map": [*VIT],
        "the OWL-ViT map": [*OWLVIT],
    }


def _resnet(names: Collection[str]) -> list[Rule]:
    long_third_stage = any(re.search(r"\blayer3\.10\.", name) for name in names)
    deep_stem = any(re.search(r"\bconv1\.6\.weight", name) for name in names)  # timm's `d` variants

    def block(found: re.Match[str]) -> str:
        stage, index = int(found[1]) + 1, int(found[2])
        numbered = index >= len(ascii_lowercase) or (stage == 4 and long_third_stage and index > 0)
        return f"res{stage}.res{stage}{f'b{index}' if numbered else ascii_lowercase[index]}."

    def branch(found: re.Match[str]) -> str:
        return f"{found[1]}.branch2{'abc'[int(found[3]) - 1]}.{'conv' if found[2] == 'conv' else 'norm'}."

    def deep_stem_layer(found: re.Match[str]) -> str:
        number, position = divmod(int(found[1]), 3)
        return f"conv1.conv1_{number + 1}.{'norm' if position else 'conv'}."

    body: list[Rule] = [(r"\blayer([1-4])\.(\d+)\.", block), (r"(\.res\d\w+)\.(conv|bn)([123])\.", branch)]
    if deep_stem:
        return [
            *body,
            (r"\bconv1\.(\d)\.", deep_stem_layer),
            (r"\bbn1\.", "conv1.conv1_3.norm."),
            (r"res2a\.downsample\.", "res2a.short."),
            (r"\.downsample\.", ".short.conv."),
            (r"(\.short(\.conv)?)\.1\.", r"\1.conv."),
            (r"(\.short(\.conv)?)\.2\.", r"\1.norm."),
        ]
    return [
        *body,
        (r"\bconv1\.weight", "conv1.conv1.conv.weight"),
        (r"\bbn1\.", "conv1.conv1.norm."),
        (r"\.downsample\.0\.", ".short.conv."),
        (r"\.downsample\.1\.", ".short.norm."),
    ]
