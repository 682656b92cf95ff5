"""Autoregressive models of noise, and the causal filters that the picker uses with them.

A model is a prediction-error filter a, with a[0] = 1: Σ a[j] x[i − j] is what the samples before
x[i] could not foresee of it. Every filter here is causal, since any other pulls an onset early.
"""

import numpy as np

from aecli.compiled import kernel
from aecli.records.tables import Array


@kernel(fastmath=True)
def fit_noise(samples: Array, order: int) -> tuple[Array, float]:
    """The prediction-error filter of zero-mean `samples` by Burg's method, and its mean square."""
    model = np.zeros(order + 1)
    model[0] = 1
    forward, backward = samples.copy(), samples.copy()
    for stage in range(1, order + 1):
        forward, backward = forward[1:], backward[:-1]
        product = power = 0.0
        for index in range(len(forward)):
            product += forward[index] * backward[index]
            power += forward[index] ** 2 + backward[index] ** 2
        reflection = -2 * product / power if power > 0 else 0.0
        for index in range(len(forward)):
            ahead, behind = forward[index], backward[index]
            forward[index] = ahead + reflection * behind
            backward[index] = behind + reflection * ahead
        for low in range(stage // 2 + 1):
            near, far = model[low], model[stage - low]
            model[low], model[stage - low] = near + reflection * far, far + reflection * near
    return model, mean_square(forward)


@kernel(fastmath=True)
def mean_square(samples: Array) -> float:
    total = 0.0
    for index in range(len(samples)):
        total += samples[index] ** 2
    return total / len(samples)


@kernel(fastmath=True)
def whiten(samples: Array, model: Array) -> Array:
    """The prediction errors of the samples from number `len(model) − 1` on."""
    order = len(model) - 1
    errors = np.zeros(len(samples) - order)
    for lag in range(order + 1):
        earlier = samples[order - lag :]
        for index in range(len(errors)):
            errors[index] += model[lag] * earlier[index]
    return errors


@kernel()
def unforeseen(errors: Array, model: Array) -> Array:
    """The signal whose prediction errors are `errors`: the samples less the noise's forecast."""
    signal = errors.copy()
    for index in range(len(signal)):
        for lag in range(1, min(len(model), index + 1)):
            signal[index] -= model[lag] * signal[index - lag]
    return signal


@kernel(fastmath=True)
def low_pass(samples: Array, octaves: int) -> Array:
    """A second-order Butterworth filter, with its corner `octaves` below the Nyquist frequency."""
    if octaves == 0:
        return samples.copy()
    warped = np.tan(np.pi / 2 ** (octaves + 1))
    scale = 1 / (1 + np.sqrt(2) * warped + warped**2)
    gain = warped**2 * scale
    first, second = 2 * (warped**2 - 1) * scale, (1 - np.sqrt(2) * warped + warped**2) * scale
    filtered = np.empty(len(samples))
    near = far = 0.0
    for index in range(len(samples)):
        fed = gain * samples[index]
        value = filtered[index] = fed + near
        near, far = 2 * fed - first * value + far, fed - second * value
    return filtered


@kernel()
def halve(samples: Array) -> Array:
    """The means of neighbouring pairs: the signal at half its rate."""
    halved = np.empty(len(samples) // 2)
    for index in range(len(halved)):
        halved[index] = (samples[2 * index] + samples[2 * index + 1]) / 2
    return halved
