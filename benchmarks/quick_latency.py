"""Time ONNX networks side by side, on one thread of ONNX Runtime and one square image.

python -m benchmarks.quick_latency peer.onnx output_inference/quick_n/model.onnx --size 416
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from ppcore.report.text import text_table

_ROUNDS = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", type=Path, help="the first is the one to compare with")
    parser.add_argument("--size", type=int, default=416)
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(path, options) for path in args.networks]
    image = np.random.default_rng(0).random((1, 3, args.size, args.size), np.float32)
    times = np.zeros((_ROUNDS, len(sessions)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        sessions[index].run(None, {sessions[index].get_inputs()[0].name: image})
        times[turn, index] = 1000 * (time.process_time() - start)
    medians = np.median(times, axis=0)
    rows = [
        [str(path), f"{ms:.1f}", f"{ms / medians[0]:.2f}"]
        for path, ms in zip(args.networks, medians, strict=True)
    ]
    print(text_table(["network", "ms", "ratio"], rows))


if __name__ == "__main__":
    main()
