"""Muon: momentum whose step moves a layer equally far in every direction.

A gradient is mostly a few strong directions, and Adam follows those. With all its singular values made
equal, the weak ones are learnt too, which takes about half the steps in a short run.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from ppcore.engine.packing import joined, packs_of, parted, write_back

_STEP_SIZE = 0.2  # the root mean square of Adam's usual step, so that one rate suits both
_QUINTIC = (3.4445, -4.775, 2.0315)  # applied over and over, it takes any small number to about 1
_ROUNDS = 4
_LEAST_SIDE = 8
_adamw_kernel: Any = paddle._C_ops.adamw_  # its stub has other arguments


class MuonOptimizer(paddle.optimizer.AdamW):
    """Muon for convolutions with at least 8 channels on each side; AdamW for every other tensor.

    Paddle hands the tensors over one by one. They are collected, and like ones are updated together.
    """

    _beta1: float

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._waiting: dict[str, tuple[Tensor, Tensor]] = {}
        self._ages: dict[str, tuple[float, int]] = {}

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> None:
        if isinstance(param_and_grad, dict):
            param_and_grad = self._update_param_group(param_and_grad)
        self._waiting[param_and_grad[0].name] = param_and_grad

    def _finish_update(self, block: Any, parameters_and_grads: Any) -> None:
        by_side, alike = defaultdict(list), defaultdict(list)
        for weight, _ in self._waiting.values():
            if _is_hidden_convolution(weight):
                by_side[min(weight.shape[0], math.prod(weight.shape[1:]))].append(weight)
            else:
                alike[self._rate_and_decay(weight), self._advance_age(weight)].append(weight)
        for group in by_side.values():
            self._muon(group)
        for group in alike.values():
            for pack in packs_of(group):
                self._adamw([group[place] for place in pack])
        self._waiting.clear()

    def _rate_and_decay(self, weight: Any) -> tuple[float, float]:
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(weight.name)
        return self.get_lr() * weight.optimize_attr["learning_rate"], self._weight_decay * decays

    def _advance_age(self, weight: Tensor) -> tuple[float, int]:
        """The same for tensors that have had as many updates, and so share Adam's correction for that."""
        if weight.name not in self._ages:  # a resumed run's earlier updates show only in this power
            self._ages[weight.name] = float(self._kept(self._beta2_pow_acc_str, [weight])[0]), 0
        power, updates = self._ages[weight.name]
        self._ages[weight.name] = power, updates + 1
        return power, updates

    def _kept(self, kind: str, weights: Sequence[Tensor]) -> list[Tensor]:
        return [self._accumulators[kind][weight.name] for weight in weights]

    def _gradients(self, weights: Sequence[Tensor]) -> Tensor:
        return joined([self._waiting[weight.name][1] for weight in weights])

    def _adamw(self, weights: Sequence[Tensor]) -> None:
        rate, decay = self._rate_and_decay(weights[0])
        moments = [self._kept(kind, weights) for kind in (self._moment1_acc_str, self._moment2_acc_str)]
        powers = [self._kept(kind, weights) for kind in (self._beta1_pow_acc_str, self._beta2_pow_acc_str)]
        rows = [joined(tensors) for tensors in (weights, *moments)]
        # Copies, as a tensor that is not in this pack may still share the last step's.
        advanced = [tensors[0].clone() for tensors in powers]
        _adamw_kernel(
            *(rows[0], self._gradients(weights), paddle.full([], rate), *rows[1:], None),
            *(*advanced, None, None, self._beta1, self._beta2, self._epsilon),
            *(1.0, decay, decay > 0, False, 1000, False, False, False),  # as Paddle's own AdamW has them
        )
        for row, tensors in zip(rows, (weights, *moments), strict=True):
            write_back(row, tensors)
        for power, tensors in zip(advanced, powers, strict=True):
            for tensor in tensors:
                power._share_buffer_to(tensor)

    def _muon(self, weights: Sequence[Tensor]) -> None:
        """For convolutions whose matrices have the same shorter side."""
        ahead: dict[int, Tensor] = {}
        for pack in packs_of(weights):
            ahead.update(zip(pack, self._look_ahead([weights[place] for place in pack]), strict=True))
        matrices = [ahead[place].reshape([weight.shape[0], -1]) for place, weight in enumerate(weights)]
        for weight, matrix, whitening in zip(weights, matrices, whitenings(matrices), strict=True):
            rate, decay = self._rate_and_decay(weight)
            factors = (matrix, whitening) if _is_tall(matrix) else (whitening, matrix)
            length = rate * _STEP_SIZE * math.sqrt(weight.size)
            write_back(weight.reshape(matrix.shape).addmm(*factors, 1 - rate * decay, -length), [weight])

    def _look_ahead(self, weights: Sequence[Tensor]) -> list[Tensor]:
        """Take the gradients into the momentum, and give Nesterov's step along it."""
        kept, gradient = self._kept(self._moment1_acc_str, weights), self._gradients(weights)
        momentum = joined(kept).scale_(self._beta1).add_(gradient)
        write_back(momentum, kept)
        return parted((self._beta1 * momentum).add_(gradient), weights)


def whitenings(matrices: Sequence[Tensor]) -> list[Tensor]:
    """For matrices with the same shorter side, the factors on that side that even out their singular values.

    Each product has a norm of 1. The rounds, of Newton-Schulz iteration, work on the small Gram matrices,
    so a large matrix is multiplied only twice.
    """
    gram = paddle.stack([paddle.matmul(each, each, _is_tall(each), not _is_tall(each)) for each in matrices])
    size = _total(gram.square()).sqrt() + 1e-20
    start, identity = gram / size, paddle.eye(gram.shape[1]).tile([len(matrices), 1, 1])
    a, b, c = _QUINTIC[0] * identity, _QUINTIC[1] * identity, _QUINTIC[2]
    whitening = factor = a + start @ (b + c * start)
    gram = factor @ start @ factor
    for _ in range(_ROUNDS - 1):
        factor = a + gram @ (b + c * gram)
        whitening, gram = factor @ whitening, factor @ gram @ factor
    # The product's own Gram matrix is now `gram * size`, whose trace is its squared norm.
    return (whitening * (_total(gram * identity) * size + 1e-30).rsqrt()).unstack()


def _is_hidden_convolution(weight: Tensor) -> bool:
    return weight.ndim == 4 and min(weight.shape[:2]) >= _LEAST_SIDE


def _is_tall(matrix: Tensor) -> bool:
    return matrix.shape[0] > matrix.shape[1]


def _total(matrices: Tensor) -> Tensor:
    return matrices.sum(axis=[1, 2], keepdim=True)
