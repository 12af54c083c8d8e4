"""How close `ppcore label --masks` comes to a set's true outlines, from its true boxes.

    python -m benchmarks.outlining LABELLED OUT

LABELLED is a COCO set with outlines. OUT/boxes becomes a copy without them, and OUT/outlined that copy with
model-labelled ones, which can then be trained on. The outlines are scored as training reads them.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from hotcoco import mask as rle

import ppcore
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.ops.run_lengths import fill_rings
from ppcore.structures import Masks


def without_outlines(source: Path, copy: Path) -> None:
    for file in shutil.copytree(source, copy, dirs_exist_ok=True).rglob("*.json"):
        document = json.loads(file.read_bytes())
        for each in document["annotations"]:
            del each["segmentation"]
        file.write_text(json.dumps(document))


def masks_in(folder: Path) -> dict[str, list[dict]]:
    """COCO's run lengths of each object, by the name of its photo."""
    masks = {}
    for image in LabelledFolder(str(folder), "all", "mask", split_by="given").load().images:
        size = image.height, image.width
        patches = (fill_rings(rings, size) for rings in image.objects.polygons or ())
        masks[image.path.name] = Masks(tuple(patches), size).tolist()
    return masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    without_outlines(args.data, args.out / "boxes")
    print(result := ppcore.label(args.out / "boxes", masks=True, output_dir=args.out / "outlined"))
    drawn = masks_in(result.folder)
    overlaps = np.concatenate(
        [np.diag(rle.iou(drawn[name], true, [0] * len(true))) for name, true in masks_in(args.data).items()]
    )
    print(f"The IoU of {len(overlaps)} outlines is {overlaps.mean():.3f}.")
    print(f"The median is {np.median(overlaps):.3f}, and {np.count_nonzero(overlaps < 0.5)} are below 0.5.")


if __name__ == "__main__":
    main()
