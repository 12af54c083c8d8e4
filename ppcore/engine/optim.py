"""Optimizers as settings, and their state by tensor name."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NotRequired, TypedDict

import paddle
from paddle import nn
from paddle.optimizer import Optimizer
from paddle.regularizer import L1Decay, L2Decay

from ppcore.config import register
from ppcore.engine.muon import MuonOptimizer
from ppcore.engine.packing import PackedClip
from ppcore.errors import UserError, did_you_mean
from ppcore.structures import Array

log = logging.getLogger(__name__)


class ParamGroup(TypedDict):
    """Tensors, chosen by regular expression, with a factor on the rate or a decay of their own."""

    params: list[str]
    learning_rate: NotRequired[float]
    weight_decay: NotRequired[float]


@register
@dataclass(frozen=True)
class L2:
    """Weight decay in proportion to each weight.

    Args:
        factor: Its strength.
    """

    factor: float = 1e-4


@register
@dataclass(frozen=True)
class L1:
    """Weight decay of constant size, which drives weights to zero.

    Args:
        factor: Its strength.
    """

    factor: float = 1e-4


@dataclass(frozen=True, kw_only=True)
class Method:
    """The settings of the `paddle.optimizer` class of the same name.

    Args:
        param_groups: Entries of `params` (regular expressions), `learning_rate` (a factor), `weight_decay`.
        without_weight_decay_params: Tensors whose names contain any of these are not decayed.
        decay_norms_and_biases: False exempts every tensor with a single axis.
    """

    param_groups: Sequence[ParamGroup] = ()
    without_weight_decay_params: Sequence[str] = ()
    decay_norms_and_biases: bool = True

    def create(self, parameters: list[Any], **common: Any) -> Optimizer:
        """Make the optimizer. `common` holds `learning_rate`, `weight_decay` and `grad_clip`."""
        own = {key: value for key, value in asdict(self).items() if key not in Method.__annotations__}
        return self._optimizer_class()(parameters=parameters, **(common | own))

    def _optimizer_class(self) -> Any:
        return getattr(paddle.optimizer, type(self).__name__)


@register
@dataclass(frozen=True)
class SGD(Method):
    """Plain stochastic gradient descent."""


@register
@dataclass(frozen=True)
class Momentum(Method):
    """Gradient descent with momentum.

    Args:
        momentum: How much of the last update is kept.
        use_nesterov: Look ahead along the momentum.
    """

    momentum: float = 0.9
    use_nesterov: bool = False


@register
@dataclass(frozen=True)
class Adam(Method):
    """Adam, with the regularizer added to the gradient.

    Args:
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running square.
        epsilon: Keeps the divisor above zero.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


@register
@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled weight decay, which takes the regularizer's place.

    Args:
        weight_decay: The share of each weight that is removed, times the rate, at each step.
    """

    weight_decay: float = 0.01


@register
@dataclass(frozen=True)
class Muon(AdamW):
    """AdamW, but convolutions take orthogonalised momentum steps, which learn faster. Rates carry over."""

    def _optimizer_class(self) -> Any:
        return MuonOptimizer


@register
@dataclass(frozen=True)
class RMSProp(Method):
    """Steps divided by the gradient's running size.

    Args:
        rho: The decay of the gradient's running square.
        epsilon: Keeps the divisor above zero.
        momentum: How much of the last update is kept.
        centered: Divide by the gradient's deviation instead.
    """

    rho: float = 0.95
    epsilon: float = 1e-6
    momentum: float = 0.0
    centered: bool = False


_DEFAULT_METHOD, _DEFAULT_REGULARIZER = Momentum(), L2()


@register
class OptimizerBuilder:
    """The optimizer, with its weight decay and gradient clipping.

    Args:
        optimizer: Momentum, SGD, Adam, AdamW, Muon or RMSProp, as `{type: X, ...}`.
        regularizer: L2, L1 or null. A decay that a layer sets on its own tensors wins.
        clip_grad_by_norm: The largest norm of all gradients together.
        clip_grad_by_value: The largest size of any one gradient value.
    """

    __inject__ = ("optimizer", "regularizer")

    def __init__(
        self,
        optimizer: Method = _DEFAULT_METHOD,
        regularizer: L1 | L2 | None = _DEFAULT_REGULARIZER,
        clip_grad_by_norm: float | None = None,
        clip_grad_by_value: float | None = None,
    ) -> None:
        self.method, self.regularizer = optimizer, regularizer
        self.clip: nn.ClipGradByGlobalNorm | nn.ClipGradByValue | None = None
        if clip_grad_by_norm is not None and clip_grad_by_value is not None:
            raise ValueError("set clip_grad_by_norm or clip_grad_by_value, and the other to null.")
        if any(limit is not None and limit <= 0 for limit in (clip_grad_by_norm, clip_grad_by_value)):
            raise ValueError("clip_grad_by_norm and clip_grad_by_value must be above 0, or null.")
        if clip_grad_by_norm is not None:
            self.clip = PackedClip(clip_grad_by_norm)
        if clip_grad_by_value is not None:
            self.clip = nn.ClipGradByValue(clip_grad_by_value)

    def create(self, model: nn.Layer) -> Optimizer:
        """An optimizer for the model's trainable tensors. The trainer sets its rate at every step."""
        trainable = {name: p for name, p in model.named_parameters() if not p.stop_gradient}
        if not trainable:
            raise ValueError("the model has no trainable tensor.")
        patterns = [re.escape(text) for text in self.method.without_weight_decay_params]
        exempt = _matching(patterns, trainable, "without_weight_decay_params")
        if not self.method.decay_norms_and_biases:
            exempt += [name for name, parameter in trainable.items() if parameter.ndim <= 1]
        common: dict[str, Any] = {"learning_rate": 0.0, "grad_clip": self.clip}
        if isinstance(self.method, AdamW):
            if self.regularizer not in (None, _DEFAULT_REGULARIZER):
                log.warning("AdamW decays by its own weight_decay, so the regularizer has no effect.")
            spared = {trainable[name].name for name in exempt}
            common["apply_decay_param_fun"] = lambda name: name not in spared
        else:
            for name in exempt:
                trainable[name].regularizer = L2Decay(0.0)
            if self.regularizer is not None:
                decay = L1Decay if isinstance(self.regularizer, L1) else L2Decay
                common["weight_decay"] = decay(float(self.regularizer.factor))
        return self.method.create(self._groups(trainable), **common)

    def _groups(self, trainable: Mapping[str, Any]) -> list[Any]:
        if not self.method.param_groups:
            return list(trainable.values())
        rest, groups = dict(trainable), []
        for group in self.method.param_groups:
            members = [rest.pop(name) for name in _matching(group["params"], rest, "param_groups")]
            groups.append({**group, "params": members})
        return [*groups, {"params": list(rest.values())}] if rest else groups


def _matching(patterns: Sequence[str], names: Mapping[str, Any], setting: str) -> list[str]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{setting}: {pattern} is not a regular expression ({error}).") from None
        if not any(re.search(pattern, name) for name in names):
            hint = did_you_mean(pattern, {segment for name in names for segment in name.split(".")})
            raise ValueError(f"{setting}: {pattern} matches no trainable tensor.{hint}")
    return [name for name in names if any(re.search(pattern, name) for pattern in patterns)]


# Paddle's own optimizer state is keyed by the order in which tensors were created in the process,
# which a second build does not repeat. These two go by the dotted name instead.


def optimizer_state(optimizer: Optimizer, model: nn.Layer) -> dict[str, dict[str, Array]]:
    """Each updated tensor's running values, by dotted name and then by kind."""
    state: dict[str, dict[str, Array]] = {}
    for name, parameter in model.named_parameters():
        for kind, by_parameter in optimizer._accumulators.items():
            if parameter.name in by_parameter:
                state.setdefault(name, {})[kind] = by_parameter[parameter.name].numpy()
    return state


def restore_optimizer(
    optimizer: Optimizer, model: nn.Layer, state: Mapping[str, Mapping[str, Array]]
) -> None:
    """The reverse of `optimizer_state`."""
    parameters = {name: p for name, p in model.named_parameters() if name in state}
    block = paddle.base.framework.default_main_program().global_block()
    optimizer._create_accumulators(block, list(parameters.values()))
    for name, parameter in parameters.items():
        if set(state[name]) != set(optimizer._accumulators):
            raise UserError(
                f"The checkpoint was not trained with {type(optimizer).__name__}. Keep its optimizer, "
                "or start a new run with it as pretrain_weights."
            )
        for kind, array in state[name].items():
            optimizer._accumulators[kind][parameter.name].set_value(array)
