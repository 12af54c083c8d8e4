"""The half of `rknn_agreement` that runs in rknn-toolkit2's environment, in a bundle's `npu/` folder."""

import sys
from pathlib import Path

import numpy as np
import yaml
from rknn.api import RKNN


def main(chip: str, precision: str, images: str, results: str) -> None:
    settings = yaml.safe_load(Path("rknn.yml").read_text())["models"]
    toolkit = RKNN()
    toolkit.config(target_platform=chip, **settings["configs"])
    if (
        toolkit.load_onnx(settings["model_file_path"])
        or toolkit.build(do_quantization=precision == "int8", dataset=settings["dataset"])
        or toolkit.init_runtime()  # with no target, it simulates the chip
    ):
        sys.exit("The toolkit refused the graph.")
    outputs = [toolkit.inference([image[None]], data_format="nhwc") for image in np.load(images)]
    np.savez(results, *(np.stack(each) for each in zip(*outputs, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
