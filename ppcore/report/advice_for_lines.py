"""What is most likely to raise a line recogniser's score."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from ppcore.report.advice import LEAST_CASES, Advice, TrainingRecord, most_promising, still_improving

_SHOWN_CHARACTERS = 5


def advise_reader(pairs: Sequence[tuple[str, str]], record: TrainingRecord) -> list[Advice]:
    """The most promising first, from each label and its reading."""
    return most_promising([*still_improving(record), *_spaces(pairs, record), *_misread(pairs, record)])


def _spaces(pairs: Sequence[tuple[str, str]], record: TrainingRecord) -> Iterator[Advice]:
    count = sum(label != read and label.replace(" ", "") == read.replace(" ", "") for label, read in pairs)
    if count >= LEAST_CASES:
        evidence = (
            f"{count} of {len(pairs)} lines are wrong only in their spaces. The command scores without them."
        )
        yield Advice(
            "Decide whether spaces matter",
            evidence,
            record.rescoring("ignore_space=true"),
            count / len(pairs),
        )


def _misread(pairs: Sequence[tuple[str, str]], record: TrainingRecord) -> Iterator[Advice]:
    by_line = [
        {label[edit.src_pos] for edit in Levenshtein.editops(label, read) if edit.tag != "insert"} - {" "}
        for label, read in pairs
    ]
    counts = Counter(character for missed in by_line for character in sorted(missed))
    worst = {name: count for name, count in counts.most_common(_SHOWN_CHARACTERS) if count >= LEAST_CASES}
    if worst:
        listed = ", ".join(f"{character} in {count}" for character, count in worst.items())
        yield Advice(
            f"Add more lines with {' '.join(worst)}",
            f"These are misread in the most lines: {listed}. The command drafts a label list for new images, "
            "for you to correct.",
            record.inferring(),
            sum(not missed.isdisjoint(worst) for missed in by_line) / len(pairs) / 2,
        )
