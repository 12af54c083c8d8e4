"""Records what PyTorch computes, for test_pytorch_import.py. Only it needs torch, timm and transformers.

python tests/weights/pytorch/record.py
"""

import argparse
import re
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig, ResNetModel

HERE = Path(__file__).parent
WIDTH = 8


class Small(nn.Module):
    """Every matrix is square, so that a wrong transpose still fits."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WIDTH, WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.act = nn.PReLU(WIDTH)
        self.norm = nn.BatchNorm1d(WIDTH)
        self.memory = nn.LSTM(WIDTH, WIDTH, num_layers=2, batch_first=True, bidirectional=True)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH)
        self.attend = nn.MultiheadAttention(WIDTH, 2, batch_first=True)
        self.last = nn.LayerNorm(WIDTH)

    def forward(self, ids):
        x = self.norm(self.act(self.mix(self.embed(ids)).transpose(1, 2))).transpose(1, 2)
        x = self.narrow(self.memory(x)[0])
        return self.last(self.attend(x, x, x)[0] + x)


def small():
    torch.manual_seed(0)
    model = Small().eval()
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 2) if "running_var" in name else (-1, 1)))
    state = model.state_dict()
    torch.save(state, HERE / "small.pth")
    save_file(state, HERE / "small.safetensors")
    wrapped = {f"module.{name}": tensor for name, tensor in state.items()}
    checkpoint = {
        "state_dict": wrapped,
        "epoch": 3,
        "best": np.float64(0.5),
        "args": argparse.Namespace(lr=0.1),
    }
    torch.save(checkpoint, HERE / "small_old_checkpoint.bin", _use_new_zipfile_serialization=False)
    torch.save(nn.Linear(2, 2), HERE / "whole_model.pth")

    grid = torch.arange(24.0).reshape(4, 6)
    odd = {"half": grid.half(), "brain": grid.bfloat16(), "view": grid.t()[1::2, 1:], "scalar": grid[2, 3]}
    torch.save({**odd, "parameter": nn.Parameter(grid)}, HERE / "layouts.pth")
    save_file(
        {name: tensor.contiguous().clone() for name, tensor in odd.items()}, HERE / "layouts.safetensors"
    )
    ids = torch.randint(WIDTH, (2, 5))
    return {"small_ids": ids.numpy(), "small": model(ids).numpy()}


def as_transformers(name):
    """timm's name for a ResNet tensor, as transformers' ResNet has it."""
    name = re.sub(r"(^|model\.)conv1\.", r"\1embedder.embedder.convolution.", name)
    name = re.sub(r"(^|model\.)bn1\.", r"\1embedder.embedder.normalization.", name)
    name = re.sub(r"layer(\d)\.", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.", name)
    name = re.sub(r"\.conv(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.convolution.", name)
    name = re.sub(r"\.bn(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.normalization.", name)
    return name.replace("downsample.0", "shortcut.convolution").replace(
        "downsample.1", "shortcut.normalization"
    )


def published(repository):
    state = load_file(hf_hub_download(repository, "model.safetensors"))
    return {as_transformers(name.removeprefix("resnet.")): tensor for name, tensor in state.items()}


def images(*shape):
    return torch.from_numpy(np.random.RandomState(0).uniform(-2, 2, shape).astype(np.float32))


def resnets():
    basic = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    configs = {
        "timm/resnet18.a1_in1k": basic,
        "timm/resnet50.a1_in1k": ResNetConfig(),
        "microsoft/resnet-50": ResNetConfig(),
    }
    recorded = {}
    for repository, config in configs.items():
        model = ResNetModel(config).eval()
        assert not model.load_state_dict(published(repository), strict=False).missing_keys
        stages = model(images(1, 3, 96, 128), output_hidden_states=True).hidden_states[1:]
        recorded[repository.replace("/", "_")] = torch.cat(
            [stage.flatten()[::101] for stage in stages]
        ).numpy()
    return recorded


def inverted_networks():
    """The outputs of the last group of blocks that ppcore keeps at each stride."""
    ends = {
        "efficientnet_lite0.ra_in1k": (1, 2, 4, 5),
        "mobilenetv4_conv_small.e2400_r224_in1k": (0, 1, 2, 3),
    }
    recorded = {}
    for name, groups in ends.items():
        model = timm.create_model(name, pretrained=True).eval()
        stem = model.bn1(model.conv_stem(images(1, 3, 96, 128)))
        stages = [model.blocks[: group + 1](stem) for group in groups]
        recorded[f"timm_{name}"] = torch.cat([stage.flatten()[::101] for stage in stages]).numpy()
    return recorded


def detr():
    state = {name: t for name, t in published("facebook/detr-resnet-50").items() if "num_batches" not in name}
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    model = DetrForObjectDetection.from_pretrained(None, config=config, state_dict=state).eval()
    mask = torch.ones(2, 160, 200, dtype=torch.long)
    mask[1, 100:], mask[1, :, 130:] = 0, 0
    outputs = model(pixel_values=images(2, 3, 160, 200) * mask[:, None], pixel_mask=mask)
    return {"detr_boxes": outputs.pred_boxes.numpy(), "detr_logits": outputs.logits[:, :20].numpy()}


if __name__ == "__main__":
    with torch.no_grad():
        np.savez_compressed(HERE / "expected.npz", **small(), **resnets(), **inverted_networks(), **detr())
