"""How good are the labels of `ppcore label`, and the students that learn from them?

    python benchmarks/labelling.py labels SET --prompt balloon    # the labels against the true boxes; minutes
    python benchmarks/labelling.py words SET --prompt balloon     # a student from words, and from true boxes
    python benchmarks/labelling.py few SET                        # from five images a class, with and without
    python benchmarks/labelling.py ask SET                        # the images it asks for, against chance

SET is a labelled folder. Its training images are the photos, and their labels are read only as examples or
to score labels. Its validation split scores the students and nothing else. Students take hours on a CPU.
"""

import argparse
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import ppcore
from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.detection.model_labels import RECORD
from ppcore.data.detection.pre_labels import PreLabels
from ppcore.metrics.detection import score_detections
from ppcore.metrics.voc import rank_detections
from ppcore.report.review import LabelResult
from ppcore.report.text import text_table

Scores = Iterator[tuple[str, dict[str, float]]]


class Trial:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.work = args, args.save_dir.absolute() / f"{args.set.name}_{args.trial}"
        self.work.mkdir(parents=True)
        train = LabelledFolder(str(args.set), "train", split_by="given").load()
        self.train = replace(train, images=train.images[: args.photos])
        self.images = {f"{n}_{image.path.name}": image for n, image in enumerate(self.train.images)}
        (self.work / "photos").mkdir()
        for name, image in self.images.items():
            shutil.copyfile(image.path, self.work / "photos" / name)

    def labels(self) -> Scores:
        """Precision and recall are the sure boxes'. AP takes in the doubtful ones too."""
        from_words = self.label("words")
        yield "words, every photo", self.against_truth(from_words, list(self.images))
        for draw in range(self.args.draws):
            chosen = self.few_of_each(draw)
            rest = [name for name in self.images if name not in chosen]
            result = self.label(f"few{draw}", self.folder_of(f"examples{draw}", chosen))
            yield "words, the other photos", self.against_truth(from_words, rest)
            yield "words and examples", {"examples": len(chosen)} | self.against_truth(result, rest)
            yield "  as it estimated", _estimated(result)

    def words(self) -> Scores:
        folders = {
            "from words": self.label("words").folder,
            "true boxes": self.folder_of("true", self.images),
        }
        for draw in range(self.args.draws):
            yield from ((title, self.student(folder, draw)) for title, folder in folders.items())

    def few(self) -> Scores:
        for draw in range(self.args.draws):
            examples = self.folder_of(f"examples{draw}", self.few_of_each(draw))
            yield "examples alone", self.student(examples, draw, effort=1)
            yield "with model labels", self.student(self.label(f"few{draw}", examples).folder, draw)

    def ask(self) -> Scores:
        for draw in range(self.args.draws):
            chosen = self.few_of_each(draw)
            first = self.label(f"few{draw}", self.folder_of(f"examples{draw}", chosen))
            asked = [path.name for path in first.next_images]
            others = [name for name in self.shuffled(1000 + draw) if name not in chosen]
            for title, more in {"asked": asked, "random": others[: len(asked)]}.items():
                examples = self.folder_of(f"examples{draw}_{title}", [*chosen, *more])
                yield title, self.student(self.label(f"{title}{draw}", examples).folder, draw)

    def shuffled(self, seed: int) -> list[str]:
        return np.random.default_rng(seed).permutation(list(self.images)).tolist()

    def few_of_each(self, seed: int) -> list[str]:
        chosen: list[str] = []
        for class_id in range(len(self.train.class_names)):
            showing = [name for name in self.shuffled(seed) if class_id in self.images[name].class_ids]
            lacking = self.args.each - len(set(showing) & set(chosen))
            chosen += [name for name in showing if name not in chosen][: max(lacking, 0)]
        return chosen

    def folder_of(self, title: str, names: Any) -> Path:
        writer = PreLabels(self.work, "voc", self.train.class_names, name=title)
        for name in names:
            writer.put(Path(name), self.images[name])
        writer.close()
        return writer.folder

    def label(self, title: str, examples: Path | None = None) -> LabelResult:
        args = self.args
        labeller = {"config": args.labeller, "weights": args.labeller_weights, "ask": args.ask}
        prompt = args.prompt or self.train.class_names
        result = ppcore.label(
            self.work / "photos", prompt, examples=examples, output_dir=self.work / title, **labeller
        )
        print(result, flush=True)
        return result

    def against_truth(self, result: LabelResult, names: Sequence[str]) -> dict[str, float]:
        lines = {Path(line["image"]).name: line for line in map(json.loads, (result.folder / RECORD).open())}
        images: list[LabelledImage] = [self.images[name] for name in names]
        truth = replace(self.train, images=images)

        def found(*kinds: str) -> list[ppcore.Detections]:
            return [self.detections([row for kind in kinds for row in lines[name][kind]]) for name in names]

        sure, scores = (
            rank_detections(truth, found("sure")),
            score_detections(truth, found("sure", "doubtful")),
        )
        hits = sure.is_hit.sum()
        rates = {"precision": hits / max(len(sure.is_hit), 1), "recall": hits / sure.wanted.sum()}
        return rates | {key: scores[key] for key in ("AP50", "AP")}

    def detections(self, rows: list[dict[str, Any]]) -> ppcore.Detections:
        boxes, scores = (np.array([row[key] for row in rows], np.float32) for key in ("box", "score"))
        class_ids = np.array([self.train.class_names.index(row["label"]) for row in rows], np.int64)
        return ppcore.Detections(boxes.reshape(-1, 4), scores, class_ids)

    def student(self, folder: Path, seed: int, effort: float | None = None) -> dict[str, float]:
        """The final weights' scores. It trains on every image of the folder."""
        source = json.dumps({"name": "LabelledFolder", "path": str(folder), "split": "all"})
        options = [
            f"TrainDataset={source}",
            f"seed={seed}",
            f"save_dir={self.work / 'runs'}",
            f"QuickRecipe.effort={effort or self.args.effort}",
            *self.args.options,
        ]
        run = ppcore.train(self.args.config, overrides=options, name=f"{folder.name}_{seed}", evaluate=False)
        scores = ppcore.evaluate(run.final, self.args.set, ["split_by=given"]).metrics
        return {key: scores[key] for key in ("AP50", "AP")}


def _estimated(result: LabelResult) -> dict[str, float]:
    """Over the classes, each by its number of labels."""
    tested = [each for each in result.classes.values() if each.tested and each.sure]
    weights = [each.sure for each in tested]
    keys = ("precision", "recall") if tested else ()
    return {key: np.average([getattr(each, key) for each in tested], weights=weights) for key in keys}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=["labels", "words", "few", "ask"])
    parser.add_argument("set", type=Path)
    parser.add_argument("--prompt", nargs="+", help="the set's class names by default")
    parser.add_argument("--photos", type=int, help="use only the first training images")
    parser.add_argument("--each", type=int, default=5, help="examples of each class")
    parser.add_argument("--ask", type=int, default=30)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("-c", "--config", default="quick", help="the student")
    parser.add_argument("-o", dest="options", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--effort", type=float, default=1, help="shortens all students but those of examples alone"
    )
    parser.add_argument("--labeller", metavar="CONFIG")
    parser.add_argument("--labeller_weights", metavar="PATH")
    parser.add_argument("--save_dir", type=Path, default=Path("output/labelling"))
    args = parser.parse_args()

    results: dict[str, list[dict[str, float]]] = {}
    for title, row in getattr(Trial(args), args.trial)():
        print(title, {key: round(float(value), 3) for key, value in row.items()}, flush=True)
        results.setdefault(title, []).append(row)
    columns = list(dict.fromkeys(key for rows in results.values() for row in rows for key in row))

    def mean(rows: list[dict[str, float]], key: str) -> str:
        values = [row[key] for row in rows if key in row]
        return f"{np.mean(values):.3f}" if values else ""

    table = [[title, *(mean(rows, key) for key in columns)] for title, rows in results.items()]
    print(text_table(["mean of the draws", *columns], table))


if __name__ == "__main__":
    main()
