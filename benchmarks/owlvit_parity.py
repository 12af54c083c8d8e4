"""Hold the published OWL-ViT against transformers: token ids, logits, boxes, and time for a photo.

    python benchmarks/owlvit_parity.py PHOTOS --peer PYTHON     # a Python with torch and transformers

The two take turns on each photo. Outputs are compared on the peer's own pixels. A time is processor time,
from the file to the boxes, with as many threads as OMP_NUM_THREADS says.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

MODEL = "google/owlvit-base-patch32"
PROMPTS = ["balloon", "A child's party hat, 2 of them!"]
TOLERANCE = 1e-3


def answer(file: Path) -> None:
    """In the peer: for each path on standard input, write what transformers finds, and print its time."""
    import torch
    from PIL import Image
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    model, processor = OwlViTForObjectDetection.from_pretrained(MODEL), OwlViTProcessor.from_pretrained(MODEL)
    for line in sys.stdin:
        start = time.process_time()
        image = Image.open(line.strip()).convert("RGB")
        inputs = processor(text=[PROMPTS], images=image, return_tensors="pt")
        with torch.inference_mode():
            found = model(**inputs)
        processor.post_process_grounded_object_detection(found, target_sizes=[image.size[::-1]])
        spent = time.process_time() - start
        np.savez(file, logits=found.logits, boxes=found.pred_boxes, **inputs)
        print(spent, flush=True)


def compare(photos: list[Path], python: str, file: Path, compared: int) -> bool:
    import paddle

    import ppcore
    from ppcore.kernels import fast_kernels

    model = ppcore.load("owlvit_b32", {"prompt": [f"{n}={text}" for n, text in enumerate(PROMPTS)]})
    network = vars(model.backend)["model"]
    errors: list[list[float]] = []
    times, same_ids = [], True
    command = [python, __file__, str(file), "--answer"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        assert peer.stdin and peer.stdout
        for photo in photos:
            print(photo, file=peer.stdin, flush=True)
            theirs, start = float(peer.stdout.readline()), time.process_time()
            model.predict(photo)
            times.append((time.process_time() - start, theirs))
            print(f"{photo.name}: {times[-1][0]:.2f} s against {theirs:.2f} s", flush=True)
            if len(errors) < compared:
                expected = dict(np.load(file))
                rows = zip(expected["input_ids"], expected["attention_mask"], strict=True)
                same_ids &= [ids[mask > 0].tolist() for ids, mask in rows] == list(network.token_ids)
                with paddle.no_grad(), fast_kernels(network):
                    found = network({"image": paddle.to_tensor(expected["pixel_values"])})
                low, high = np.split(found.boxes.numpy() / expected["pixel_values"].shape[-1], 2, axis=2)
                boxes = np.concatenate([(low + high) / 2, high - low], axis=2)
                pairs = (found.logits.numpy(), expected["logits"]), (boxes, expected["boxes"])
                errors.append([np.abs(a - b).max() for a, b in pairs])
    logits, boxes = np.max(errors, axis=0)
    print(f"Token ids are {'equal' if same_ids else 'UNEQUAL'}.")
    print(f"Logits differ by at most {logits:.1e}, and boxes by {boxes:.1e}.")
    ours, theirs = map(median, zip(*times[1:], strict=True))  # the first warms both up
    print(f"The median photo takes {ours:.2f} s, and {theirs:.2f} s in transformers.")
    return same_ids and max(logits, boxes) < TOLERANCE and ours <= theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--timed", type=int, default=9, help="how many photos are timed")
    parser.add_argument("--compared", type=int, default=2, help="and of those, how many are compared")
    parser.add_argument("--answer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.answer:
        return answer(args.photos)
    with tempfile.TemporaryDirectory() as work:
        photos = sorted(args.photos.rglob("*.jpg"))[: args.timed]
        sys.exit(not compare(photos, args.peer, Path(work, "peer.npz"), args.compared))


if __name__ == "__main__":
    main()
