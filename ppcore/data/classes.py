"""Keeping, dropping, renaming and merging the classes of a data set as it is read."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from ppcore.errors import UserError, did_you_mean, raise_together

log = logging.getLogger(__name__)

Name: TypeAlias = str | int  # YAML reads a class called 7 as a number

CLASS_SETTINGS = ("keep_classes", "drop_classes", "rename_classes", "merge_classes")
FACT = "class_changes"


@dataclass(frozen=True)
class ClassChanges:
    """Labels are renamed first, all at once. `keep` and `drop` then go by the new names. None is unset."""

    keep: Sequence[str] | None = None
    drop: Sequence[str] | None = None
    rename: Mapping[str, str] | None = None

    @classmethod
    def of(
        cls,
        keep: Sequence[Name] | None,
        drop: Sequence[Name] | None,
        rename: Mapping[Name, Name] | None,
        merge: Mapping[Name, Sequence[Name]] | None,
    ) -> Self:
        """From the `CLASS_SETTINGS`. Raises ValueError if they contradict each other."""
        pairs = [(str(old), str(new)) for old, new in (rename or {}).items()]
        pairs += [(str(old), str(new)) for new, olds in (merge or {}).items() for old in olds]
        renamed, faults = dict(pairs), []
        for old, new in pairs:
            if not new.strip():
                faults.append(f"rename_classes or merge_classes gives '{old}' no name. Use drop_classes.")
            elif new != renamed[old]:
                faults.append(
                    f"rename_classes and merge_classes make '{old}' both '{new}' and '{renamed[old]}'. "
                    "Choose one."
                )
        kept, dropped = (None if names is None else list(map(str, names)) for names in (keep, drop))
        faults += [
            f"{key} has '{name}', which becomes '{renamed[name]}' first. Write the new name."
            for key, names in (("keep_classes", kept), ("drop_classes", dropped))
            for name in names or ()
            if name in renamed and name not in renamed.values()
        ]
        if faults:
            raise ValueError("\n".join(faults))
        return cls(kept, dropped, renamed or None)

    def __bool__(self) -> bool:
        return bool(self.keep or self.drop or self.rename)

    def excludes(self, new_name: str) -> bool:
        return new_name in (self.drop or ()) or bool(self.keep and new_name not in self.keep)

    def new_name(self, label: str) -> str | None:
        """What a label becomes, or None if it is dropped."""
        name = (self.rename or {}).get(label, label)
        return None if self.excludes(name) else name

    def as_facts(self) -> dict[str, Any]:
        return {FACT: vars(self)} if self else {}

    def over(self, facts: Mapping[str, Any] | None) -> "ClassChanges":
        """The changes that a model was trained with, but for those that are set here."""
        stored = _stored(facts)
        return ClassChanges(
            stored.keep if self.keep is None else self.keep,
            stored.drop if self.drop is None else self.drop,
            {**(stored.rename or {}), **(self.rename or {})},
        )

    def check_names(self, labels: Collection[str], facts: Mapping[str, Any] | None, place: object) -> None:
        """Refuse a name that neither the data nor the model knows. Other data need not have every class."""
        known = [*labels, *(facts or {}).get("class_names", ()), *(n for _, n in _stored(facts)._named())]
        changes = self.over(facts)
        new_names = list((changes.rename or {}).values())
        raise_together(
            f"{place}: has no class '{name}', which {key} names."
            + (did_you_mean(name, choices) or f" Its classes are {listed(list(labels))}.")
            for key, name in self._named()
            if name not in (choices := known if key.startswith("rename") else known + new_names)
        )
        if labels and not any(map(changes.new_name, labels)):
            raise UserError(
                f"{place}: keep_classes and drop_classes leave none of {listed(list(labels))}. Keep one."
            )

    def _named(self) -> Iterator[tuple[str, str]]:
        yield from (("rename_classes or merge_classes", name) for name in self.rename or ())
        yield from (("keep_classes", name) for name in self.keep or ())
        yield from (("drop_classes", name) for name in self.drop or ())


UNCHANGED = ClassChanges()


def distinct_names(class_names: Sequence[str]) -> list[str]:
    """The setting `class_names`, checked."""
    if len(set(class_names)) < len(class_names):
        raise ValueError("class_names lists a name twice. Give each class its own.")
    return list(class_names)


def note_left_out(counts: Mapping[str, int], unit: str, class_names: Sequence[str], place: object) -> None:
    """Name the classes of the data that a model lacks, with how many boxes, images or texts each has."""
    for name, count in counts.items():
        hint = did_you_mean(name, class_names)
        log.warning(
            "%s: the model has no class '%s', so its %d %s are left out.%s",
            *(place, name, count, unit, hint and f"{hint} Then set rename_classes."),
        )


def _stored(facts: Mapping[str, Any] | None) -> ClassChanges:
    return ClassChanges(**(facts or {}).get(FACT, {}))


def listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:20], "..."] if names[20:] else names)


def class_ids_of(names: Sequence[str], class_names: Sequence[str]) -> list[int]:
    """The places of some of a model's classes that a user has named."""
    for name in names:
        if name not in class_names:
            hint = did_you_mean(name, class_names) or f" It has {listed(class_names)}."
            raise UserError(f"The model has no class {name}.{hint}")
    return [list(class_names).index(name) for name in names]
