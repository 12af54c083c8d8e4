"""A checked recipe for one object, and building it."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ppcore.config.node import Origin
from ppcore.config.reflect import REQUIRED, WIRED, arguments_of
from ppcore.config.registry import registered
from ppcore.errors import UserError, raise_together
from ppcore.structures import ShapeSpec


@dataclass(frozen=True)
class Plan:
    """A class and its arguments. Injected ones are plans, or lists of plans, themselves."""

    cls: type
    arguments: Mapping[str, Any]
    origin: Origin  # where the class was chosen
    origins: Mapping[str, Origin]  # where each argument was set
    is_sound: bool = True  # false if it has faults that would make building it fail

    def walk(self) -> Iterator["Plan"]:
        """This plan and those of all its parts."""
        yield self
        for value in self.arguments.values():
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, Plan):
                    yield from part.walk()

    def choices(self) -> Iterator[Origin]:
        """Where its class and each of its parts were chosen. To empty a slot is a choice too."""
        for plan in self.walk():
            yield plan.origin
            for slot in getattr(plan.cls, "__inject__", ()):
                if slot in plan.origins and plan.arguments[slot] is None:
                    yield plan.origins[slot]

    def build(self, input_shape: Sequence[ShapeSpec] | None = None) -> Any:
        """Make a new object. Each part is handed the `out_shape` of the part built before it."""
        signature = arguments_of(self.cls)
        values = {key: value for key, value in self.arguments.items() if not signature[key].injected}
        values = copy.deepcopy(values)
        if WIRED in signature and input_shape is not None:
            values[WIRED] = input_shape
        for slot in getattr(self.cls, "__inject__", ()):
            if slot in self.arguments:
                values[slot] = self._build_slot(slot, input_shape)
                input_shape = getattr(values[slot], "out_shape", input_shape)

        missing = [key for key, arg in signature.items() if arg.default is REQUIRED and key not in values]
        raise_together(self._lacks(key) for key in missing)
        with self.blamed():
            return self.cls(**values)

    def _locate(self, message: str) -> str:
        """Blame the newest place that set an argument which the message names, or else any argument."""
        named = [origin for key, origin in self.origins.items() if re.search(rf"\b{key}\b", message)]
        place = max(named or [self.origin, *self.origins.values()], key=lambda origin: origin.layer)
        name = self.cls.__name__
        return f"{place}: {name}: {message}" if name in registered else f"{place}: {message}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report each line of a `ValueError` as a fault in this plan's settings."""
        try:
            yield
        except ValueError as error:
            lines = str(error).strip().splitlines()
            raise UserError("\n".join(map(self._locate, lines))) from error

    def _build_slot(self, slot: str, input_shape: Sequence[ShapeSpec] | None) -> Any:
        planned = self.arguments[slot]
        if isinstance(planned, list):
            built = [part.build(input_shape) for part in planned]
        else:
            built = planned and planned.build(input_shape)
        try:
            return arguments_of(self.cls)[slot].convert(built)
        except TypeError as expected:
            parts = built if isinstance(built, list) else [built]
            given = ", ".join("null" if part is None else type(part).__name__ for part in parts)
            place = self.origins.get(slot, self.origin)
            raise UserError(f"{place}: {self.cls.__name__}.{slot} takes {expected}, not {given}.") from None

    def _lacks(self, key: str) -> str:
        name = self.cls.__name__
        if key == WIRED:
            return f"{self.origin}: {name} must follow a part that has an out_shape, such as a backbone."
        return f"{self.origin}: {name} needs {key}. Set it, or pass --data to take it from the data."
