"""Records which layers PaddleDetection's pruning files mean at commit 666f597f, for test_slim_configs.py.

In the environment that record_families.py describes:

    python tests/modeling/paddledet/record_slim_files.py "$PPCORE_TEST_DATA/upstream-configs"
"""

import sys
from pathlib import Path

import cases
import numpy as np
import paddle
import yaml
from record import record_each
from record_families import build
from slim_files import MODEL_OF, PRUNING


def record(stem):
    paddle.disable_static()  # a process that a pool's thread started is not in eager mode
    with paddle.utils.unique_name.guard(), paddle.LazyGuard():
        names = {tensor.name: name for name, tensor in build(MODEL_OF[stem], {})[1].named_parameters()}
    slim = yaml.safe_load(Path(sys.argv[1], "slim/prune", f"{stem}.yml").read_text())
    return {"layers": np.array([names[number] for number in slim["Pruner"]["pruned_params"]], "S")}


if __name__ == "__main__":
    np.savez_compressed(cases.HERE / "slim_files.npz", **record_each(record, PRUNING))
