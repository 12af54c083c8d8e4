"""Run by the Python that has the other tools: reads with one of them, and prints what it saw as JSON."""

import json
import sys
import tempfile
from pathlib import Path


def labelme(folder):
    from labelme._label_file import read_label_file

    return read_label_file(filename=str(next(Path(folder).rglob("a.json")))).shapes


def anylabeling(folder, label_format, mode):
    """As its upload menu does."""
    from anylabeling.views.labeling.label_converter import LabelConverter

    folder, out = Path(folder), Path(tempfile.mkdtemp(dir=folder), "a.json")
    classes, image = folder / "classes.txt", str(next(folder.rglob("a.png")))
    converter = LabelConverter(str(classes) if classes.is_file() else None)
    if label_format == "coco":
        converter.coco_to_custom(str(folder / "annotations.json"), str(out.parent), mode)
    elif label_format == "voc":
        converter.voc_to_custom(str(folder / "a.xml"), str(out), "a.png", mode)
    elif label_format == "dota":
        converter.dota_to_custom(str(next(folder.rglob("a.txt"))), str(out), image)
    elif mode == "obb":
        converter.yolo_obb_to_custom(str(next(folder.rglob("a.txt"))), str(out), image)
    else:
        converter.yolo_to_custom(str(next(folder.rglob("a.txt"))), str(out), image, mode)
    return json.loads(out.read_text("utf-8"))["shapes"]


def trackeval(truth, tracks, frames):
    from trackeval import datasets, metrics

    tracks = Path(tracks)
    places = {"GT_LOC_FORMAT": truth, "TRACKERS_FOLDER": str(tracks.parents[1]), "TRACKER_SUB_FOLDER": ""}
    chosen = {"TRACKERS_TO_EVAL": [tracks.parent.name], "SEQ_INFO": {tracks.stem: int(frames)}}
    reader = datasets.MotChallenge2DBox(places | chosen | {"SKIP_SPLIT_FOL": True, "PRINT_CONFIG": False})
    raw = reader.get_raw_seq_data(tracks.parent.name, tracks.stem)
    return metrics.HOTA().eval_sequence(reader.get_preprocessed_seq_data(raw, "pedestrian"))["HOTA"].mean()


if __name__ == "__main__":
    tool, *arguments = sys.argv[1:]
    print(json.dumps(globals()[tool](*arguments), default=str))
