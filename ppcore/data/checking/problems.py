"""Everything that can be wrong with a data set, each with its fix."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

Severity = Literal["error", "warning", "note"]

MAX_PLACES = 1000
_PLACES_SHOWN = 5


class Cause(Enum):
    """An error stops the run, a warning marks a loss or a risk, and a note says what was done."""

    UNUSABLE = "error", "The data cannot be used", ""
    BAD_ANNOTATION = "error", "Annotations that cannot be read without guessing", "Correct those places."
    UNKNOWN_CLASS = (
        "error",
        "Labels that are not in the class list",
        "Correct the label, or add the class to the list.",
    )
    REPEATED_ID = "error", "Ids that are used twice", "Give each its own id, and update the annotations."
    AMBIGUOUS_IMAGE = (
        "error",
        "Labels that do not pair off with one image",
        "Remove or rename the files that do not belong.",
    )
    MIXED_FORMATS = "error", "Images labelled in another format than the rest", "Save all in one format."
    OTHER_SIZE = (
        "error",
        "Boxes drawn on an image of another size",
        "Restore the images that were labelled, or scale the boxes and the stated size.",
    )
    UNKNOWN_FRAME = (
        "error",
        "Rotated (EXIF) images whose boxes may belong to the stored or to the upright picture",
        "If the boxes fit the upright picture, swap the stated width and height; "
        "if not, remove the images' orientation tag.",
    )
    EDIT_CONFLICT = (
        "error",
        "Photos that were edited in ppcore, and whose own label file or size has changed since",
        "Open the set with `ppcore ui`, and choose which labels to keep.",
    )
    TOO_MUCH_SKIPPED = "error", "Too much of the data is skipped", "Mend the causes listed with this one."

    MISSING_IMAGE = "warning", "Images not found, and skipped", "Correct the paths, or restore the files."
    MISSING_ANNOTATION = (
        "warning",
        "Listed images whose annotation was not found, and which are skipped",
        "Correct the paths, or restore the files.",
    )
    EDITED_IMAGE_GONE = (
        "warning",
        "Photos that were edited in ppcore and are no longer there, so that their edits are not used",
        "If they were moved or renamed, put them back.",
    )
    UNREADABLE_IMAGE = "warning", "Images that cannot be decoded, and are skipped", "Replace or remove them."
    UNREAD_TYPE = "warning", "Images of a type that is not read, skipped", "Convert them to JPEG or PNG."
    FLAT_IMAGE = (
        "warning",
        "Images of 16 bits or more that use so few of their levels that they come out flat",
        "Pass -o stretch=auto, or the levels that matter, as in -o stretch=[7000,9000]. The model keeps it.",
    )
    EMPTY_BOX = "warning", "Boxes with no area inside the image, skipped", "Redraw or delete them."
    BROKEN_SHAPE = (
        "warning",
        "Masks, rotated boxes or keypoints that are broken and left out; their boxes are kept",
        "Redraw them, unless the model learns only boxes.",
    )
    KEY_POINT = (
        "warning",
        "Points and lines that belong to no one object, skipped",
        "If they mark objects, draw boxes instead. Give keypoints the group of their object's box.",
    )
    UNREAD_ANGLE = (
        "warning",
        "Angles that are not applied, as tools differ in what they mean by them",
        "Give each rotated box as its four corners: in DOTA text, a YOLO row or a COCO segmentation.",
    )
    TRACK_COLUMN = (
        "warning",
        "Rows with a further whole number, taken for a track's and not used",
        "If it is an angle, write each box's four corners instead.",
    )
    CLASS_GAP = (
        "warning",
        "Class lists that skip a number, as the labels do",
        "Check the classes in a preview. If the gap was not counted in labelling, remove it.",
    )
    UNREAD_SPLIT = (
        "warning",
        "Files that may give the splits, and are not read",
        "To use those splits, make train and val folders; or COCO files, or with other formats train.txt "
        "and val.txt with one image a line.",
    )
    REWRITTEN_NAME = (
        "warning",
        "Labels whose names a tool has rewritten, matched to the images by what is left",
        "Check that they belong together.",
    )
    ORPHAN_BOX = "warning", "Boxes of an image that the file does not list, skipped", "List the image."
    MISSING_SPLIT = (
        "warning",
        "Splits that are named but absent or empty",
        "Correct the path, or remove the name.",
    )
    UNLABELLED = (
        "warning",
        "Images with no label file, kept as pictures of nothing",
        "If they show objects, label them or move them away.",
    )
    MASK_AS_PHOTO = (
        "warning",
        "Masks that lie among the photos of a class, and are left out",
        "To learn their outlines with -c quick_seg, move them to a folder called masks.",
    )
    UNUSED_IMAGE = "warning", "Images that are in no split, and not used", "Label and list them to use them."
    UNLISTED = "warning", "Annotations that are in no split, and not used", "Add their images to a split."
    UNUSED_LABELS = "warning", "Label files that are not used", "To use one instead, give it as the path."
    RENAMED_IMAGE = (
        "warning",
        "Labels that name another file than the image that shares their name, which is used",
        "Check that they belong together.",
    )
    WRONG_SIZE = (
        "warning",
        "Stated sizes that are wrong; the real one is used",
        "Check the boxes in a preview.",
    )
    TURNED_BOXES = (
        "warning",
        "Rotated (EXIF) images labelled as they are stored; their boxes are turned with them",
        "Check the boxes in a preview.",
    )
    ODD_FLAG = "warning", "Flags that are neither 0 nor 1, read as 0", "Write 0 or 1."
    CLIPPED_BOX = (
        "warning",
        "Boxes that reach outside the image, clipped",
        "Check them in a preview. COCO boxes are x, y, width, height, and not two corners.",
    )
    REPEATED_BOX = "warning", "Boxes that are given twice", "Delete one of each pair."
    REPEATED_IMAGE = "warning", "Images that a split lists twice, used once", "Remove the repeats."
    SIMILAR_CLASSES = (
        "warning",
        "Class names that look like one class",
        "If they are, use one spelling, or set merge_classes.",
    )
    UNNAMED_CLASSES = "warning", "Classes have numbers but no names", "Add classes.txt, one name a line."
    LEAK = (
        "warning",
        "Images that are in two splits, which flatters the score",
        "Keep one copy of each. Training takes them out where it can, unless split_by is set.",
    )
    NEIGHBOURS = (
        "warning",
        "Images that nearly repeat a training image, which flatters the score",
        "Training takes them out where it can, unless split_by is set. -o split_by=group splits anew.",
    )
    UNUSUAL_PHOTO = (
        "warning",
        "Good photos that look unlike the rest",
        "Look at each, and move it out if the part is bad: the model would let that defect pass.",
    )
    MISFIT_MASK = "warning", "Masks of another size than their photo, not used", "Save them at its size."
    TWO_CLASSES = "warning", "Pictures that are filed under two classes", "Keep each in its right class only."
    CLASS_NOT_IN_SPLIT = "warning", "Classes that a split lacks", "Add examples, or remove the class."
    CLASS_NOT_IN_SET = (
        "warning",
        "Classes that only some of the sets have, so that the others' images teach nothing about them",
        "If they show there, label them. If they have another name there, set rename_classes.",
    )
    OTHER_CLASS_LIST = (
        "warning",
        "Class lists that differ from the set's description",
        "Check the classes in a preview, and remove a list that is out of date.",
    )
    SMALL_BOXES = (
        "warning",
        "Boxes too small to learn at the input size",
        "Raise the input size, or train on tiles and predict with --slice_infer.",
    )
    UNCHECKED_WEIGHTS = (
        "warning",
        "Pretrained weights that could not be fetched, and so were not checked",
        "Do as the line above says before you train, as training needs the same download.",
    )
    AGREEMENT = (
        "warning",
        "Validation images that are model-labelled, so that a score is only agreement with the labeller",
        "For a true score, correct them, or validate on labels of your own with -o EvalDataset.path=FOLDER.",
    )
    LONG_WARMUP = "warning", "The warm-up fills the run", "Shorten the warm-up, or train for more epochs."

    EDITED = (
        "note",
        "Edits that were made in ppcore are read on top of the label files",
        "For other tools, write the set out with `ppcore ui`.",
    )
    LEAK_NOT_SCORED = (
        "note",
        "Images that repeat a view which training cannot spare, and so are not scored",
        "To keep the splits as they are, pass -o split_by=given.",
    )
    SAME_SCENE = (
        "note",
        "Splits whose images share a fixed camera's background, and repeat no view",
        "The score holds for that camera. For another, score on its photos.",
    )
    RELOCATED = (
        "note",
        "Files found at another path than the one written",
        "Correct the paths if it is wrong.",
    )
    IGNORED = "note", "Objects that are marked to be ignored, and are not trained on", "Nothing to do."
    FALSE_CROWDS = (
        "note",
        "Files in which every mask has iscrowd, which is taken to mean only that it is in run lengths",
        "If some are crowds, set iscrowd to 0 on the others.",
    )
    BINARY_MASK = (
        "note",
        "Masks in black and white, of which each connected area is taken for one object",
        "If objects touch, give each its own number.",
    )
    UNUSED_FOLDER = "note", "Folders of images that are not used", "Label and list them to use them."
    LEGACY_ENCODING = (
        "note",
        "Files whose encoding is a guess",
        "If the names look wrong, save the files as UTF-8, or name their encoding, as in -o encoding=big5.",
    )
    CLASS_CASE = (
        "note",
        "Labels matched to the class list in another letter case or spacing",
        "Use one spelling.",
    )
    BACKWARD_BOX = "note", "Boxes with swapped corners, put in order", "Nothing to do."
    EXTRA_COLUMN = "note", "Rows with a further value, taken for a score and not used", "Nothing to do."
    MODEL_LABELLED = "note", "Files marked as model-labelled", "Review them, then remove the mark."
    HELD_OUT = (
        "note",
        "There is no validation split, so part of train is held out as one",
        "To choose your own, use train and val folders. To score every image, pass -o EvalDataset.split=all.",
    )
    SPLIT_ANEW = "note", "Train and val are split anew, as split_by asks", "Remove it to use the set's own."
    LEAK_LEFT_OUT = (
        "note",
        "Images that are left out of training, as they nearly repeat one that is scored",
        "To keep the splits as they are, pass -o split_by=given.",
    )
    LEAK_SPLIT_ANEW = (
        "note",
        "Train and val are split anew, as much of the set's own val nearly repeats its train",
        "To keep the splits as they are, pass -o split_by=given.",
    )
    ASSIGNED_SPLIT = (
        "note",
        "Splits that ppcore chose",
        "To choose your own, use train and val folders or lists.",
    )

    def __init__(self, severity: Severity, summary: str, fix: str) -> None:
        self.severity, self.summary, self.fix = severity, summary, fix


@dataclass
class Problem:
    """All occurrences of one cause. The first `MAX_PLACES` are named."""

    cause: Cause
    count: int = 0
    places: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, object]:
        return {
            "cause": self.cause.name.lower(),
            "severity": self.cause.severity,
            "summary": self.cause.summary,
            "count": self.count,
            "places": self.places,
            "fix": self.cause.fix,
        }

    def in_brief(self) -> str:
        """On one line, for a run that goes on."""
        first = "".join(self.places[:1]).rstrip(".")
        others = f"; and {self.count - 1} more, which `ppcore check` lists" if self.count > 1 else ""
        return f"{self.cause.summary} ({self.count}): {first}{others}. {self.cause.fix}"

    def __str__(self) -> str:
        if self.cause is Cause.UNUSABLE:
            return "\n".join(self.places)
        lines = [f"{self.cause.summary} ({self.count}):", *self.places[:_PLACES_SHOWN]]
        if self.count > _PLACES_SHOWN:
            lines.append(f"and {self.count - _PLACES_SHOWN} more, which `ppcore check --json` lists")
        return "\n  ".join([*lines, f"Fix: {self.cause.fix}"])


class Problems:
    """Collects problems by cause, and gives them back gravest first."""

    def __init__(self, *earlier: Problem) -> None:
        self._by_cause: dict[Cause, Problem] = {}
        for problem in earlier:
            self.merge(problem)

    def add(self, cause: Cause, place: str) -> None:
        self.merge(Problem(cause, 1, [place]))

    def merge(self, problem: Problem) -> None:
        known = self._by_cause.setdefault(problem.cause, Problem(problem.cause))
        known.count += problem.count
        known.places += problem.places[: MAX_PLACES - len(known.places)]

    def discard(self, cause: Cause) -> None:
        self._by_cause.pop(cause, None)

    @property
    def has_errors(self) -> bool:
        return any(cause.severity == "error" for cause in self._by_cause)

    def __iter__(self) -> Iterator[Problem]:
        return (self._by_cause[cause] for cause in Cause if cause in self._by_cause)
