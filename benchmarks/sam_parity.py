"""Hold the published SAM 2.1 tiny against transformers: masks, and time for a photo and for a click.

    python benchmarks/sam_parity.py LABELLED --peer PYTHON     # a Python with torch and transformers

The two take turns on each photo, and get its true boxes and a click in the middle of the first. A time is
processor time, with as many threads as OMP_NUM_THREADS says: from the file to a mask for each box, and with
the photo's features at hand, from a click to its mask. The peer resizes with Pillow, so it needs no
torchvision.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

MODEL = "facebook/sam2.1-hiera-tiny"
SIDE, LEAST_IOU = 1024, 0.99


def answer(file: Path) -> None:
    """In the peer: for each request on standard input, write transformers' masks, and print its times."""
    import torch
    from PIL import Image
    from transformers import Sam2Model

    torch.set_grad_enabled(False)
    model = Sam2Model.from_pretrained(MODEL)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for path, boxes, click in map(json.loads, sys.stdin):
        start = time.process_time()
        image = Image.open(path).convert("RGB")
        square = torch.tensor(np.array(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))
        seen = model.get_image_embeddings(((square / 255 - mean) / deviation).permute(2, 0, 1)[None])
        scale, size = SIDE / torch.tensor(image.size), image.size[::-1]
        corners = torch.tensor([boxes]) * scale.repeat(2)
        found = model(image_embeddings=seen, input_boxes=corners, multimask_output=False)
        masks = torch.nn.functional.interpolate(found.pred_masks[0], size, mode="bilinear")[:, 0] > 0
        middle = time.process_time()
        found = model(image_embeddings=seen, input_points=torch.tensor([[[click]]]) * scale)
        best = found.pred_masks[0, :, found.iou_scores.argmax()]
        clicked = torch.nn.functional.interpolate(best[None], size, mode="bilinear")[0] > 0
        times = [middle - start, time.process_time() - middle]
        np.save(file, torch.cat([masks, clicked]))
        print(json.dumps(times), flush=True)


def compare(data: Path, count: int, python: str, file: Path) -> bool:
    import ppcore
    from ppcore.data.detection.labelled import LabelledFolder

    outliner, overlaps, times = ppcore.outliner(), [], []
    command = [python, __file__, str(file), "--answer"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        assert peer.stdin and peer.stdout
        for image in LabelledFolder(str(data), "all").load().images[:count]:
            click = image.boxes[0].reshape(2, 2).mean(axis=0).tolist()
            print(json.dumps([str(image.path), image.boxes.tolist(), click]), file=peer.stdin, flush=True)
            theirs, start = json.loads(peer.stdout.readline()), time.process_time()
            boxed, middle = outliner.outline(image.path, image.boxes), time.process_time()
            clicked = outliner.outline(image.path, points=[click])
            times.append([middle - start, time.process_time() - middle, *theirs])
            ours, expected = np.concatenate([boxed.masks, clicked.masks]), np.load(file)
            overlaps += list((ours & expected).sum(axis=(1, 2)) / (ours | expected).sum(axis=(1, 2)))
            print(f"{image.path.name}: {len(boxed)} boxes, {np.round(times[-1], 3)} s", flush=True)
    print(f"The IoU of {len(overlaps)} masks is {np.mean(overlaps):.5f}, and at least {min(overlaps):.5f}.")
    photo, click, their_photo, their_click = map(median, zip(*times[1:], strict=True))  # the first warms up
    print(f"The median photo takes {photo:.2f} s, and {their_photo:.2f} s in transformers.")
    print(f"The median click takes {click:.3f} s, and {their_click:.3f} s in transformers.")
    return min(overlaps) >= LEAST_IOU and photo <= their_photo and click <= their_click


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a set in which every photo has a box")
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--photos", type=int, default=7, help="how many are compared")
    parser.add_argument("--answer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.answer:
        return answer(args.data)
    with tempfile.TemporaryDirectory() as work:
        os.environ["PPCORE_CACHE"] = work  # so that no photo is known already
        sys.exit(not compare(args.data, args.photos, args.peer, Path(work, "peer.npy")))


if __name__ == "__main__":
    main()
