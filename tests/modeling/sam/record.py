"""Records what transformers computes with a tiny SAM 2, for test_sam.py. Needs torch; the tests do not.

python tests/modeling/sam/record.py
"""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model

HERE = Path(__file__).parent
SIDE, SIZE = 128, (90, 150)
PROMPTS = {
    "box": {"boxes": [[20, 10, 110, 70]]},
    "click": {"points": [[40, 60]], "point_labels": [1]},
    "clicks": {"points": [[40, 60], [100.5, 20], [7, 80]], "point_labels": [1, 0, 1]},
    "both": {"boxes": [[60, 5, 149, 88]], "points": [[70, 30]], "point_labels": [0]},
}


def tiny():
    """Windows of 6 and 3 do not divide their maps, as those of 14 and 7 do not in the published model."""
    widths = [4, 8, 16, 32]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 4,
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 2, 3, 2],
        "window_size_per_stage": [8, 4, 6, 3],
        "global_attention_blocks": [5],
        "window_positional_embedding_background_size": [3, 3],
        "image_size": [SIDE, SIDE],
    }
    config = Sam2Config(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": widths[::-1],
            "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
            "fpn_hidden_size": 32,
        },
        prompt_encoder_config={"hidden_size": 32, "image_size": SIDE},
        mask_decoder_config={
            "hidden_size": 32,
            "iou_head_hidden_dim": 32,
            "mlp_dim": 24,
            "num_attention_heads": 2,
        },
    )
    torch.manual_seed(0)
    model = Sam2Model(config)
    for (
        name,
        tensor,
    ) in model.named_parameters():  # none keeps a 0 or a 1, which would hide that it is not used
        is_scale = tensor.ndim == 1 and name.endswith("weight")
        tensor.normal_(float(is_scale), tensor[0].numel() ** -0.5 if tensor.ndim in (2, 4) else 0.2)
    return model.eval()


def record(model):
    photo = np.random.RandomState(0).randint(0, 256, (9, 15, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    square = np.asarray(Image.fromarray(photo).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    pixels = (square / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
    stages = model.vision_encoder.backbone(pixels).intermediate_hidden_states
    recorded = {"photo": photo, **{f"stage{n}": each.permute(0, 3, 1, 2) for n, each in enumerate(stages)}}
    scale = torch.tensor([SIDE / SIZE[1], SIDE / SIZE[0]])
    for name, prompt in PROMPTS.items():
        inputs = {}
        if "boxes" in prompt:
            inputs["input_boxes"] = torch.tensor([prompt["boxes"]]) * scale.repeat(2)
        if "points" in prompt:
            inputs["input_points"] = torch.tensor([[prompt["points"]]]) * scale
            inputs["input_labels"] = torch.tensor([[prompt["point_labels"]]])
        three = model(pixels, **inputs)
        found = three if name == "click" else model(pixels, **inputs, multimask_output=False)
        best = found.iou_scores[0, 0].argmax()
        mask = torch.nn.functional.interpolate(found.pred_masks[0], SIZE, mode="bilinear")[0, best] > 0
        recorded |= {f"{name}_mask": mask, f"{name}_score": found.iou_scores[0, 0, best]}
        recorded[f"{name}_logits"] = three.pred_masks[0, 0]
    return recorded


if __name__ == "__main__":
    with torch.no_grad():
        model = tiny()
        model.save_pretrained(HERE / "tiny")
        np.savez_compressed(HERE / "expected.npz", **{k: np.asarray(v) for k, v in record(model).items()})
    (HERE / "prompts.json").write_text(json.dumps(PROMPTS) + "\n")
