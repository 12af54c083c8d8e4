"""The devices that Paddle has, and what each can do. No other module tells one accelerator from another."""

import re
from dataclasses import dataclass
from typing import Any

import paddle

core: Any = paddle.base.core  # its stubs lack what only builds for cards have
_COLLECTIVES = {"cpu": "gloo", "gpu": "nccl", "xpu": "bkcl"}
_OTHER_NAMES = {"cuda": "gpu", "dcu": "gpu"}


@dataclass(frozen=True)
class Device:
    """The CPU, or an accelerator. Without a number, it is any one of its kind."""

    kind: str
    number: int | None = None

    @classmethod
    def named(cls, name: str) -> "Device":
        """From a name such as `npu` or `gpu:1`."""
        if not (parts := re.fullmatch(r"([A-Za-z]\w*)(?::(\d+))?", name)):
            raise ValueError(f"device takes auto, or a name such as cpu, gpu, gpu:1 or npu, not {name!r}.")
        kind = parts[1]
        return cls(_OTHER_NAMES.get(kind, kind), int(parts[2]) if parts[2] and kind != "cpu" else None)

    @classmethod
    def current(cls) -> "Device":
        return cls.named(paddle.get_device())

    def __str__(self) -> str:
        return self.kind if self.number is None else f"{self.kind}:{self.number}"

    @property
    def is_accelerator(self) -> bool:
        """Whether it works beside the host, which must wait for it to read anything back."""
        return self.kind != "cpu"

    @property
    def is_plugin(self) -> bool:
        return self.kind not in _COLLECTIVES

    @property
    def has_pinned_memory(self) -> bool:
        return self.kind == "gpu"

    @property
    def has_half_precision(self) -> bool:
        if self.is_plugin:  # a plugin need not answer Paddle's question, so its kernels do
            return any(re.search(r"\bfloat16", kernel) for kernel in self._kernels("conv2d"))
        return self.is_accelerator and paddle.amp.is_float16_supported(f"{self.kind}:{self.number or 0}")

    @property
    def has_synchronised_norms(self) -> bool:
        return bool(self._kernels("sync_batch_norm"))

    @property
    def collectives(self) -> str:
        """Paddle's name for the back end through which its ranks talk."""
        return _COLLECTIVES.get(self.kind, "xccl")

    @property
    def abilities(self) -> list[str]:
        """In words."""
        has = {
            "half precision": self.has_half_precision,
            "pinned memory": self.has_pinned_memory,
            "synchronised norms": self.has_synchronised_norms,
        }
        return [*(name for name, is_there in has.items() if is_there), f"ranks over {self.collectives}"]

    def _kernels(self, operator: str) -> list[str]:
        kernels = core._get_all_register_op_kernels("phi").get(operator, ())
        return [kernel for kernel in kernels if re.search(rf"Place\({self.kind}\b", kernel)]


CPU = Device("cpu")


def accelerators() -> list[Device]:
    """Every one that this build of Paddle and its plugins find."""
    counts = {kind: core.get_custom_device_count(kind) for kind in core.get_all_custom_device_type()}
    if paddle.is_compiled_with_cuda():
        counts["gpu"] = core.get_cuda_device_count()
    if paddle.is_compiled_with_xpu():
        counts["xpu"] = core.get_xpu_device_count()
    return [Device(kind, number) for kind, count in counts.items() for number in range(count)]


def on_accelerator() -> bool:
    return Device.current().is_accelerator
