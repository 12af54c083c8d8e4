"""Records what transformers computes, for test_vit.py and test_owlvit.py. Needs torch; the tests do not.

python tests/modeling/vit/record.py
"""

import json
from pathlib import Path

import numpy as np
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    AutoTokenizer,
    CLIPTokenizer,
    Dinov2Config,
    Dinov2Model,
    OwlViTConfig,
    OwlViTForObjectDetection,
)

HERE = Path(__file__).parent
PROMPTS = ["red", "a green square", "Blue!"]
TEXTS = [
    "balloon",
    "A  Purple\tCUBE ",
    "the driver's 3rd stop-sign (40 km/h)",
    "café, café & ÄPFEL",
    "交通锥 🎈",
    "speed_limit_120",
    "they'll've",
]


def images(*shape):
    return torch.from_numpy(np.random.RandomState(0).uniform(-2, 2, shape).astype(np.float32))


def randomised(model):
    """No tensor keeps a value of 0 or 1, which would hide that it is not used."""
    torch.manual_seed(0)
    for name, tensor in model.named_parameters():
        spread = tensor[0].numel() ** -0.5 if tensor.ndim in (2, 4) else 0.2
        is_scale = tensor.ndim == 1 and name.endswith(("weight", "lambda1"))
        tensor.normal_(float(is_scale), spread * (0.05 if "box_head.dense2" in name else 1))
    return model.eval()


def dinov2():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    model = randomised(Dinov2Model(Dinov2Config(**sizes, image_size=28)))
    model.save_pretrained(HERE / "dinov2")
    recorded = {
        f"dinov2_{height}x{width}": model(images(2, 3, height, width)).last_hidden_state
        for height, width in [(28, 28), (16, 16), (20, 36)]
    }
    published = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    return recorded | {"dinov2_small": published(images(1, 3, 112, 112)).last_hidden_state[:, ::16]}


def owlvit():
    folder = HERE / "owlvit"
    merges = [("r", "e"), ("re", "d</w>"), ("g", "re"), ("e", "n</w>"), ("u", "e</w>"), ("b", "l")]
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    vocabulary = {token: row for row, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    shape = {"num_hidden_layers": 2, "num_attention_heads": 2}
    config = OwlViTConfig(
        text_config={**shape, "vocab_size": len(vocabulary), "hidden_size": 16, "intermediate_size": 64},
        vision_config={
            **shape,
            "hidden_size": 32,
            "intermediate_size": 128,
            "image_size": 96,
            "patch_size": 16,
        },
        projection_dim=16,
    )
    model = randomised(OwlViTForObjectDetection(config))
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    ids = CLIPTokenizer(vocab=vocabulary, merges=merges)(PROMPTS).input_ids
    padded = torch.tensor([row + [0] * (16 - len(row)) for row in ids] * 2)
    recorded = {}
    for height, width in [(96, 96), (64, 128)]:
        found = model(padded, images(2, 3, height, width), padded > 0, interpolate_pos_encoding=True)
        recorded[f"owlvit_logits_{height}x{width}"] = found.logits
        recorded[f"owlvit_boxes_{height}x{width}"] = found.pred_boxes
    return recorded | {"clip": model.owlvit.vision_model(images(2, 3, 96, 96)).pooler_output}


if __name__ == "__main__":
    with torch.no_grad():
        np.savez_compressed(HERE / "expected.npz", **{k: v.numpy() for k, v in (dinov2() | owlvit()).items()})
    ids = AutoTokenizer.from_pretrained("google/owlvit-base-patch32")(TEXTS).input_ids
    (HERE / "token_ids.json").write_text(json.dumps(dict(zip(TEXTS, ids, strict=True))) + "\n")
