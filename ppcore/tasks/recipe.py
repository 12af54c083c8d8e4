"""What a recipe is: settings that are chosen from the training set, each with its reason."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple


class Choice(NamedTuple):
    """Settings by dotted key, and the reason for them."""

    settings: dict[str, Any]
    reason: str


class Recipe(ABC):
    """A registered class that a config names as `recipe`. What it chooses never overrules the user."""

    run_keys: ClassVar[Sequence[str]] = ("epoch", "max_iters", "minutes", "amp")
    """The top-level keys that it may set although the config lacks them. A checkpoint brings its own."""

    usual_batch: ClassVar[int] = 8
    """The batch that it chooses for. `tasks/machine.py` fits its choices to a larger one."""

    thawing: ClassVar[tuple[str, Any] | None] = None
    """The key and the value with which every stage learns, as it does on an accelerator."""

    @abstractmethod
    def choose(self, dataset: Any, own: Mapping[str, Any]) -> list[Choice]:
        """`own` has the values that the user has set, which the other choices are fitted around."""


def choices_in(facts: Mapping[str, Any]) -> list[Choice]:
    """What a recipe chose for the model that has these facts."""
    return [Choice(**choice) for choice in facts.get("recipe", ())]


def explain_choices(choices: Sequence[Choice]) -> str:
    """The choices for the console, each as -o would set it."""
    lines = ["Chosen from the data (-o KEY=VALUE sets your own):"]
    for settings, reason in choices:
        options = (f"{key}={json.dumps(value, separators=(',', ': '))}" for key, value in settings.items())
        lines.append(f"  {' '.join(options)}, as {reason}.")
    return "\n".join(lines)
