"""What staged backbones share: picking the stages whose outputs go on to the neck."""

from collections.abc import Sequence

from paddle import Tensor, nn

from ppcore.modeling.layers import freeze
from ppcore.structures import ShapeSpec


def rounded_width(channels: float, multiple: int = 8) -> int:
    """The nearest multiple that is not more than a tenth too small."""
    nearest = max(int(channels + multiple / 2) // multiple, 1) * multiple
    return nearest + multiple if nearest < 0.9 * channels else nearest


class StagedBackbone(nn.Layer):
    """Runs its sublayers in turn on a [B, 3, H, W] image, and returns some of their outputs."""

    out_shape: list[ShapeSpec]

    def tap(
        self, setting: str, wanted: int | Sequence[int], offered: dict[int, tuple[str, ShapeSpec]]
    ) -> None:
        """Return the outputs that the config's `setting` numbers, of those `offered` by sublayer name."""
        numbers = sorted({wanted} if isinstance(wanted, int) else set(wanted))
        if not numbers or not set(numbers) <= set(offered):
            raise ValueError(f"{setting} is {wanted}, but must be chosen from {list(offered)}.")
        self._tapped = [offered[number][0] for number in numbers]
        self.out_shape = [offered[number][1] for number in numbers]
        self._strides = {name: shape.stride for name, shape in offered.values()}
        self._needed = self._layers_up_to(self._tapped[-1])

    def freeze_to(self, stride: int) -> None:
        """Freeze the stem and the stages that work at this stride or a finer one."""
        ends = [name for name, own in self._strides.items() if own <= stride]
        for name in self._layers_up_to(ends[-1]) if ends else ():
            freeze(self._sub_layers[name])

    def _layers_up_to(self, last: str) -> list[str]:
        names = list(self._sub_layers)
        return names[: names.index(last) + 1]

    def forward(self, image: Tensor) -> list[Tensor]:
        features = []
        for name in self._needed:
            image, offered = self.run_stage(name, image)
            if name in self._tapped:
                features.append(offered)
        return features

    def run_stage(self, name: str, x: Tensor) -> tuple[Tensor, Tensor]:
        """What a sublayer passes on to the next, and what it offers to the neck."""
        x = self._sub_layers[name](x)
        return x, x
