"""A constant-velocity Kalman filter for many boxes at once.

The noise of a box's four coordinates is independent, so the usual 8 x 8 filter falls apart into four of
2 x 2, and needs no matrices. A state is [N, 5, 4]: for each coordinate its value, its velocity, and their
three covariances. Time is in steps of 1/30 s, as in the papers.
"""

import numpy as np

from ppcore.structures import Array

VALUE, VELOCITY, VALUE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)


def started(values: Array, value_variance: Array, velocity_variance: Array) -> Array:
    state = np.zeros((len(values), 5, 4))
    state[:, VALUE], state[:, VALUE_VARIANCE] = values, value_variance
    state[:, VELOCITY_VARIANCE] = velocity_variance
    return state


def predicted(state: Array, steps: Array, value_noise: Array, velocity_noise: Array) -> Array:
    """The state after [N] `steps`. The noises are variances that one step adds."""
    value, velocity, variance, covariance, velocity_variance = state.transpose(1, 0, 2)
    steps = steps[:, None]
    gained, later = velocity_noise * steps, state.copy()
    later[:, VALUE] = value + velocity * steps
    later[:, VALUE_VARIANCE] = variance + steps * (
        value_noise + 2 * covariance + steps * (velocity_variance + gained / 3)
    )
    later[:, COVARIANCE] = covariance + steps * (velocity_variance + gained / 2)
    later[:, VELOCITY_VARIANCE] = velocity_variance + gained
    return later


def corrected(state: Array, measured: Array, noise: Array) -> Array:
    """The state after a measurement whose variance is `noise`."""
    spreads = state[:, VALUE_VARIANCE : COVARIANCE + 1]
    gains = spreads / (spreads[:, :1] + noise.reshape(-1, 1, 4))
    better = state.copy()
    better[:, :VALUE_VARIANCE] += gains * (measured - state[:, VALUE])[:, None]
    better[:, VALUE_VARIANCE : COVARIANCE + 1] -= gains * spreads[:, :1]
    better[:, VELOCITY_VARIANCE] -= gains[:, 1] * spreads[:, 1]
    return better
