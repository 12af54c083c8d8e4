"""Prune one model of every family by 30%, reload it and export it. Also cut channels that are already zero.

    python -m tests.sweeps.slim_families --data COCO_PHOTOS [CONFIG ...]

The weights are random but lifelike, but for DETR's, which are its authors'.
The exit status is 1 if any fails.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from paddle import nn

from ppcore.cli.main import main as ppcore
from ppcore.engine.model_backend import LiveModel
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.opening import open_checkpoint
from ppcore.kernels import to_device
from ppcore.processors.collate import Transform, make_batch
from ppcore.processors.transforms import Decode, Permute, Resize
from ppcore.slim.channels import TensorAxis, trace_channels
from ppcore.slim.drift import drift
from ppcore.slim.settings import Prune
from ppcore.slim.surgery import cut
from ppcore.structures import Array, Batch
from ppcore.weights.files import read_description, write_stored
from ppcore.weights.load import arrays_of, assign
from tests.support.lifelike_weights import write_lifelike_checkpoint
from tests.sweeps.deploy_families import FAMILIES

RATIO, SIZE = 0.3, 160


def change_from_cutting_zeros(model: nn.Layer, batch: Batch) -> float:
    """Zero the layers that write one channel in sixteen, but not those that read them, and cut them."""
    channels, arrays = trace_channels(model, batch), arrays_of(model)
    removed: dict[TensorAxis, Array] = {}
    for group in channels.groups:
        for slot, places in group.places.items():
            indices = places[5::16].ravel()
            removed[slot] = np.concatenate([removed.get(slot, indices[:0]), indices])
            if slot.tensor not in channels.filters or channels.filters[slot.tensor].axis == slot.axis:
                np.moveaxis(arrays[slot.tensor], slot.axis, 0)[indices] = 0
    assign(model, {slot.tensor: arrays[slot.tensor] for slot in removed})
    before = LiveModel(model)(batch)
    cut(model, removed)
    return drift(before, LiveModel(model)(batch)) ** 0.5


def check(name: str, data: Path, work: Path) -> tuple[float, float, int]:
    """The share of FLOPs removed, the relative change from cutting zeros, and the export's exit status."""
    config = compose_config(name, data=data)
    readers = [reader for reader in ("EvalReader", "TestReader") if reader in config]
    config = config.override({f"{reader}.sample_transforms.Resize.target_size": SIZE for reader in readers})
    whole = write_lifelike_checkpoint(CheckedConfig.of(config), work / "whole.pdparams")

    opened = open_checkpoint(CheckedConfig.of(compose_config(None, weights=whole)))
    model, reader = opened.network, opened.experiment.parts["EvalReader"]
    steps: list[Transform] = [
        Decode(),
        Resize(SIZE, keep_ratio=False),
        *reader.sample_transforms[2:-1],
        Permute(),
    ]
    batch = to_device(make_batch([opened.dataset("EvalDataset")[0]], steps, [])) | {"epoch": 0}
    plan = opened.slim_plan.after_pruning(model, batch, Prune(RATIO))
    write_stored(work / "pruned.pdparams", arrays_of(model), read_description(whole) | plan.describe())
    status = ppcore(["export", "--weights", str(work / "pruned.pdparams"), "--output_dir", str(work)])
    return 1 - plan.flops_kept, change_from_cutting_zeros(model, batch), status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=FAMILIES)
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    failed = False
    for name in args.configs:
        with TemporaryDirectory() as work:
            removed, change, status = check(name, args.data, Path(work))
        failed |= bool(status) or removed < RATIO or change > 1e-4
        verdict = "FAILED" if status else "passed"
        print(
            f"== {name}: {removed:.1%} fewer FLOPs, export {verdict}, zeros change {change:.0e}", flush=True
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
