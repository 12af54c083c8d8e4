"""Reading the text in images of single lines."""

import hashlib
import logging
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.ocr.dictionary import read_dictionary
from ppcore.data.ocr.lists import label_lists_in
from ppcore.data.ocr.source import LabelledLine, LabelledLines, Omissions, SimpleDataSet
from ppcore.data.reader import Reader
from ppcore.data.splits.holdout import assign_files, resolve_unseen, sources_for
from ppcore.errors import UserError
from ppcore.media.image import read_image
from ppcore.metrics.ocr import error_share, score_lines
from ppcore.processors.ocr import LineProcessor, RecognisedText, RecResizeImg
from ppcore.report.advice import TrainingRecord
from ppcore.report.advice_for_lines import advise_reader
from ppcore.report.gallery import data_address
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Sample
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.image_output import OutputOptions
from ppcore.tasks.ocr.output import LineOutput
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.tasks.unlabelled import new_images
from ppcore.templates import Markup, render

log = logging.getLogger(__name__)

_NAME_IT = "Name it with -o dictionary=FILE (in a PaddleOCR config, Global.character_dict_path)."


@dataclass(frozen=True)
class _EncodedLines:
    examples: Sequence[tuple[Path, Array]]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Sample:
        image, label = self.examples[index]
        return {"im_file": image, "label": label.copy()}


@register
class LineRecognitionTask(Task):
    """Text-line recognition, scored by the share of lines that are wholly right.

    Args:
        dictionary: A file of one character a line. Unset: the data's `dict.txt`, or its labels' characters.
        use_space_char: Add the space after the dictionary's last line. Unset, that is done if labels need it.
        max_text_length: Longer labels are left out of training. Start and end marks do not count.
        ignore_space: Compare texts without their spaces.
        encoding: That of a list or dictionary which is not Unicode; guessed if unset.
    """

    __shared__ = ("dictionary", "use_space_char", "max_text_length", "ignore_space", "encoding")
    score = "accuracy"
    infer_inputs = ("images",)

    def __init__(
        self,
        dictionary: Path | None = None,
        use_space_char: bool | None = None,
        max_text_length: int = 25,
        ignore_space: bool = False,
        encoding: str | None = None,
    ) -> None:
        if max_text_length < 1:
            raise ValueError("max_text_length must be at least 1.")
        self.dictionary, self.use_space_char = dictionary, use_space_char
        self.max_text_length, self.ignore_space, self.encoding = max_text_length, ignore_space, encoding

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        wanted = "label list, such as train_list.txt, with a path, a tab and a text a line"
        found = [assign_files(path, _label_lists(path), wanted) for path in paths]
        return {**sources_for("SimpleDataSet", "label_file_list", found), "num_classes": None}

    def load(self, source: Any, facts: Facts | None) -> LabelledLines:
        if not isinstance(source, SimpleDataSet):
            raise UserError(
                f"A line recogniser reads a SimpleDataSet, not {type(source).__name__}. Pass --data PATH."
            )
        dataset = replace(source, split=resolve_unseen(source.split, source.lists, facts)).load()
        _report_right_to_left(dataset)
        if facts:
            dataset = dataset.spelt_with(facts["class_names"])
            self._report_strays(dataset, facts["class_names"], "can never be read rightly")
        return dataset

    def learn_facts(self, dataset: LabelledLines, plans: Mapping[str, Plan]) -> Facts:
        used = {character for line in dataset.lines for character in line.text}
        path, characters = self._characters_of(dataset.path, dataset, plans)
        for owner in dataset.owners[1:]:
            more = self._characters_of(owner, dataset, plans)[1]
            characters += [character for character in dict.fromkeys(more) if character not in characters]
        if self.use_space_char or (self.use_space_char is None and " " in used - set(characters)):
            characters.append(" ")
        others = " and the other sets" * (len(dataset.owners) > 1 and not self.dictionary)
        log.info("The dictionary has %d characters, from %s%s.", len(characters), path, others)
        dataset = dataset.spelt_with(characters)
        if 2 * self._report_strays(dataset, characters, "are learnt without them") > len(dataset):
            raise UserError(
                f"{path}: most labels have characters that it lacks, so it is not theirs. {_NAME_IT}"
            )
        return {"class_names": characters, "ctc_steps": _ctc_steps(plans)}

    def contents(self, dataset: LabelledLines, facts: Facts) -> Sequence[object]:
        return [line.digest for line in dataset.lines]

    def thumbnails(self, dataset: LabelledLines) -> Sequence[bytes]:
        """Each under a pattern that follows from its text, since lines that differ by a digit look alike."""
        return (
            [_with_pattern(line) for line in dataset.lines]
            if all(line.thumbnail for line in dataset.lines)
            else ()
        )

    def training_files(self, source: Any) -> Sequence[Path]:
        return source.lists if isinstance(source, SimpleDataSet) else ()

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        if self.dictionary:
            return {"class_names": self._read(self.dictionary, plans) + [" "] * bool(self.use_space_char)}
        if "TrainDataset" not in sources:
            raise UserError(
                f"{plans['task'].origin}: the model's outputs follow from its dictionary. {_NAME_IT}"
            )
        return self.learn_facts(self.load(sources["TrainDataset"], None), plans)

    def _characters_of(
        self, owner: Path, dataset: LabelledLines, plans: Mapping[str, Plan]
    ) -> tuple[Path, list[str]]:
        """One set's dictionary, and the file that it comes from."""
        nearby = sorted(owner.parent.glob("*dict*.txt"))
        if path := self.dictionary or (nearby[0] if len(nearby) == 1 else None):
            return path, self._read(path, plans)
        texts = (line.text for line in dataset.lines if line.owner in (owner, None))
        return owner, sorted(set("".join(texts)) - {" "})

    def _read(self, path: Path, plans: Mapping[str, Plan]) -> list[str]:
        if not path.expanduser().is_file():
            place = plans["task"].origins["dictionary"]
            raise UserError(f"{place}: there is no dictionary at {path}. {_NAME_IT}")
        return read_dictionary(path, self.encoding)

    def _report_strays(self, dataset: LabelledLines, characters: Sequence[str], effect: str) -> int:
        """Say how many labels have characters outside the dictionary, and return that number."""
        known = {*characters, *" " * (self.ignore_space or self.use_space_char is False)}
        affected = [line for line in dataset.lines if not known.issuperset(line.text)]
        if affected:
            strays = Counter(
                character for line in affected for character in line.text if character not in known
            )
            shown = " ".join(repr(character) for character, _ in strays.most_common(15))
            log.warning(
                "%s: %d of %d labels have characters that the dictionary lacks, and %s: %s",
                *(affected[0].place, len(affected), len(dataset), effect, shown),
            )
        return len(affected)

    def leaves_model_open(self, config: Mapping[str, Any]) -> bool:
        return "num_classes" not in config

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return {"num_classes": len(facts["class_names"]) + 1}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> LineProcessor:
        if not any(isinstance(step, RecResizeImg) for step in reader.sample_transforms):
            raise UserError(
                f"{type(reader).__name__}: list Decode and RecResizeImg in its sample_transforms."
            )
        return LineProcessor(reader.sample_transforms, reader.batch_transforms, facts["class_names"])

    def for_training(self, dataset: LabelledLines, facts: Facts) -> _EncodedLines:
        ids = {character: index for index, character in enumerate(facts["class_names"], 1)}
        omissions, examples = Omissions(), []
        for line in dataset.spelt_with(ids).lines:
            label = np.array([ids[character] for character in line.text if character in ids], np.int64)
            steps = len(label) + np.sum(label[1:] == label[:-1])  # CTC parts twin characters with a blank
            if not len(label):
                omissions.add("none of the label's characters is in the dictionary", line.place)
            elif len(label) > self.max_text_length:
                omissions.add(f"the label is longer than max_text_length, {self.max_text_length}", line.place)
            elif steps > facts.get("ctc_steps", steps):
                omissions.add("the label needs a greater width in RecResizeImg.image_shape", line.place)
            else:
                examples.append((line.image, label))
        omissions.report(len(examples))
        return _EncodedLines(examples)

    def output_writer(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> LineOutput:
        return LineOutput(predictor, options)

    def add_unlabelled(
        self, labelled: LabelledLines, path: Path, teacher: Predictor, known: Sequence[LabelledLines]
    ) -> LabelledLines:
        lines = list(labelled.lines)
        for file, pixels in new_images(path, teacher, (line.image for each in known for line in each.lines)):
            if text := teacher.predict(pixels).text:
                lines.append(LabelledLine(file, text, str(file), pixels.shape[1] / pixels.shape[0]))
        return replace(labelled, lines=lines)

    def example_input(self, facts: Facts) -> Array:
        return np.zeros((48, 160, 3), np.uint8)

    def evaluator(self, dataset: LabelledLines, facts: Facts) -> Evaluator:
        return _LineEvaluator(dataset, self.ignore_space)


class _LineEvaluator(Evaluator):
    def __init__(self, dataset: LabelledLines, ignore_space: bool) -> None:
        super().__init__(dataset)
        self.ignore_space = ignore_space
        self.pairs: list[tuple[str, str]] = []  # each label and its reading, as they are compared
        self.wrong: list[tuple[LabelledLine, RecognisedText]] = []

    def update(self, index: int, prediction: RecognisedText) -> None:
        line = self.dataset.lines[index]
        truth, found = (
            text.replace(" ", "") if self.ignore_space else text for text in (line.text, prediction.text)
        )
        self.pairs.append((truth, found))
        if truth != found:
            self.wrong.append((line, prediction))

    def result(self) -> ReportedEvaluation:
        return ReportedEvaluation(
            score_lines(self.pairs),
            title="Text-line recognition",
            note=f"{len(self.pairs) - len(self.wrong)} of {len(self.pairs)} lines are right",
            sections=partial(_sections, self.wrong),
            advise=lambda history: advise_reader(self.pairs, TrainingRecord.of(history, {}, "accuracy")),
        )


def _with_pattern(line: LabelledLine) -> bytes:
    pattern = hashlib.shake_128(unicodedata.normalize("NFC", line.text).encode()).digest(len(line.thumbnail))
    return (np.frombuffer(line.thumbnail, np.uint8) // 2 + np.frombuffer(pattern, np.uint8) // 2).tobytes()


def _label_lists(path: Path) -> list[Path]:
    return [path] if path.is_file() else label_lists_in(path)


def _report_right_to_left(dataset: LabelledLines) -> None:
    used = {character for line in dataset.lines for character in line.text}
    letters = {character for character in used if unicodedata.bidirectional(character) in ("R", "AL")}
    if affected := [line for line in dataset.lines if not letters.isdisjoint(line.text)]:
        log.warning(
            "%s: %d of %d labels have right-to-left text, which ppcore does not reorder. The model reads "
            "from the left, so write each label's characters in the order in which the picture shows them "
            "from the left, and turn its readings back.",
            *(affected[0].place, len(affected), len(dataset)),
        )


def _ctc_steps(plans: Mapping[str, Plan]) -> int:
    """How many classes the model gives for a training image, which bounds the length of a label."""
    resize = next((plan for plan in plans["TrainReader"].walk() if plan.cls is RecResizeImg), None)
    if resize is None:
        raise UserError(f"{plans['TrainReader'].origin}: list Decode and RecResizeImg in sample_transforms.")
    backbones = [
        plan.arguments["backbone"] for plan in plans["architecture"].walk() if plan.arguments.get("backbone")
    ]
    stride = max((backbone.build().out_shape[-1].stride for backbone in backbones), default=1)
    return resize.arguments["image_shape"][2] // stride


def _sections(wrong: Sequence[tuple[LabelledLine, RecognisedText]]) -> list[Markup]:
    rows = [
        [
            _picture(line.image),
            line.text,
            found.text,
            f"{error_share(line.text, found.text):.0%}",
            f"{found.score:.3f}",
            Path(line.place).name,
        ]
        for line, found in sorted(wrong, key=lambda case: -case[1].score)[:MISTAKES_SHOWN]
    ]
    header = ["image", "label", "reading", "edits", "score", "line"]
    note = "The surest first. Wrong labels often show up here."
    return [render("mistakes.html", note=note, header=header, rows=rows)]


def _picture(path: Path) -> Markup:
    image = read_image(path, stretch="auto")
    width = int(np.clip(40 * image.shape[1] / image.shape[0], 8, 480))
    small = cv2.resize(image, (width, 40), interpolation=cv2.INTER_AREA)
    return render("image.html", address=data_address(small, 80), name=path.name)
