"""Muon: momentum whose step moves a layer equally far in every direction.

A gradient is mostly a few strong directions, and Adam follows those. With all its singular values made
equal, the weak ones are learnt too, which takes about half the steps in a short run.
"""

import math
from typing import Any

import paddle
from paddle import Tensor

_STEP_SIZE = 0.2  # the root mean square of Adam's usual step, so that one rate suits both
_QUINTIC = (3.4445, -4.775, 2.0315)  # applied over and over, it takes any small number to about 1
_ROUNDS = 4
_LEAST_SIDE = 8


class MuonOptimizer(paddle.optimizer.AdamW):
    """Muon for convolutions with at least 8 channels on each side; AdamW for every other tensor."""

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> None:
        if isinstance(param_and_grad, dict):
            param_and_grad = self._update_param_group(param_and_grad)
        weight, gradient = param_and_grad
        if not _is_hidden_convolution(weight):
            super()._append_optimize_op(block, param_and_grad)
            return
        momentum = self._get_accumulator_master(self._moment1_acc_str, weight)
        momentum.scale_(self._beta1).add_(gradient)
        step = orthogonalised((gradient + self._beta1 * momentum).flatten(1))
        rate = self.get_lr() * weight.optimize_attr["learning_rate"]
        if self._apply_decay_param_fun is None or self._apply_decay_param_fun(weight.name):
            weight.scale_(1 - rate * self._weight_decay)
        length = rate * _STEP_SIZE * math.sqrt(step.size)
        weight.subtract_((step * (length / _norm(step))).reshape(weight.shape))


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration.

    The rounds work on the small Gram matrix, so the large one is multiplied only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    gram = paddle.matmul(matrix, matrix, transpose_y=True)
    size = _norm(gram)
    gram, identity = gram / size, paddle.eye(len(gram))
    a, b, c = _QUINTIC
    whitening = factor = a * identity + gram @ (b * identity + c * gram)
    for _ in range(_ROUNDS - 1):
        gram = factor @ gram @ factor
        factor = a * identity + gram @ (b * identity + c * gram)
        whitening = factor @ whitening
    return (whitening / size.sqrt()) @ matrix


def _is_hidden_convolution(weight: Tensor) -> bool:
    return weight.ndim == 4 and min(weight.shape[:2]) >= _LEAST_SIDE


def _norm(matrix: Tensor) -> Tensor:
    return matrix.square().sum().sqrt() + 1e-20
