"""How a model differs from what its config builds. It is saved with the weights, and replayed on load."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import Any

from ppcore.errors import UserError
from ppcore.exporter.folding import folded_copy
from ppcore.modeling.model import Model
from ppcore.slim.pruning import prune
from ppcore.slim.rounding import add_rounding, calibrate
from ppcore.slim.settings import Prune, Quantize
from ppcore.slim.surgery import Widths, narrow
from ppcore.structures import Batch


@dataclass(frozen=True)
class SlimPlan:
    """The empty plan is that of an ordinary model."""

    widths: Widths = field(default_factory=dict)
    flops_kept: float = 1.0
    rounded: Sequence[Sequence[str]] = ()  # the layers that round, once the norms are folded into them

    @classmethod
    def stored_in(cls, description: Mapping[str, Any]) -> "SlimPlan":
        return cls(**description.get("slim", {}))

    def describe(self) -> dict[str, Any]:
        """What a checkpoint's description gains."""
        return {"slim": asdict(self)} if self.widths or self.rounded else {}

    def replay(self, model: Model) -> Model:
        """Turn a newly built model into one that the weights fit."""
        if self.widths:
            narrow(model, self.widths)
        if self.rounded:
            model = folded_copy(model)
            add_rounding(model, self.rounded)
        return model

    def after_pruning(self, model: Model, batch: Batch, settings: Prune) -> "SlimPlan":
        """Prune a model, in place, that this plan describes."""
        if self.rounded:
            raise UserError(
                "These weights were trained for INT8, and cannot be pruned. Prune, then quantize."
            )
        pruned, widths = prune(model, batch, settings), dict(self.widths)
        for name, lengths in pruned.widths.items():
            widths[name] = [now or was for now, was in zip(lengths, widths.get(name, lengths), strict=True)]
        return replace(self, widths=widths, flops_kept=self.flops_kept * pruned.flops[1] / pruned.flops[0])

    def with_rounding(
        self, model: Model, batches: Iterator[Batch], settings: Quantize
    ) -> tuple["SlimPlan", Model]:
        """Make a model that this plan describes ready for quantization-aware training."""
        if self.rounded:
            return self, model
        model = folded_copy(model)
        return replace(self, rounded=calibrate(model, islice(batches, settings.calibration_batches))), model
