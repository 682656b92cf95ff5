"""The compiled parts of the picker: a model of the noise, the onset, and the first motion.

A model is an autoregressive prediction-error filter a, with a[0] = 1. The error Σ a[j] x[i − j] is
the part of x[i] that the earlier samples do not predict. Every filter here is causal, since any
other filter would make the onsets too early.
"""

import numpy as np

from aecli.compiled import kernel, quick_log
from aecli.records.tables import Array

# The signal's power takes discrete levels. The lowest is this many times the noise's power, and
# each further level is 4 times the one before.
_LEAST_LEVEL = 1.5
_MOST_LEVELS = 36
_DRIFT = 0.005  # the chance, per independent sample, that the level moves a step up or down
_LEAP = 0.2  # the chance that a rising level goes up by one more step at the same time
_COARSEST = 12  # a step of the chain is not doubled once it has this many independent samples
_MARGIN = 6  # the steps are finest within this many samples of the expected onset
_STANDS_OUT = 20.0  # noise reaches this many times its power in 1 sample of 130,000
_RISEN = 36.0  # a rise ends at this many times the noise's power
# An onset counts as possible if its probability is at least this share of the highest one. The
# share is tiny because coarse steps underestimate the probability of a weak half-cycle.
_POSSIBLE = 1e-6

# A first motion is reported only if an earlier half-cycle of 1/6 its size would have been visible.
# A wave that keeps growing may have begun more weakly. For such a wave, the limit is 1/15 of the
# first motion or 1/80 of the later peak, whichever is larger.
_OF_FIRST, _IF_GROWING, _OF_PEAK = 1 / 6, 1 / 15, 1 / 80


@kernel(fastmath=True)
def fit_noise(samples: Array, order: int) -> tuple[Array, float]:
    """The prediction-error filter of zero-mean `samples` (Burg's method), and its error power."""
    model, forward, backward = np.empty(order + 1), np.empty(len(samples)), np.empty(len(samples))
    for index in range(len(samples)):
        forward[index] = backward[index] = samples[index]
    model[0] = 1
    for stage in range(1, order + 1):
        forward, backward, model[stage] = forward[1:], backward[:-1], 0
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
def mean(samples: Array) -> float:
    total = 0.0
    for index in range(len(samples)):
        total += samples[index]
    return total / len(samples)


@kernel()
def less_mean(samples: Array, count: int) -> Array:
    """The samples minus the mean of the first `count` of them."""
    centred, zero = np.empty(len(samples)), mean(samples[:count])
    for index in range(len(samples)):
        centred[index] = samples[index] - zero
    return centred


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
    errors = np.empty(len(samples) - order)
    for lag in range(order + 1):
        earlier, weight = samples[order - lag :], model[lag]
        for index in range(len(errors)):
            errors[index] = weight * earlier[index] + (errors[index] if lag else 0.0)
    return errors


@kernel(fastmath={"contract"})
def band_powers(samples: Array, bands: int) -> Array:
    """The squared samples of each band, one band after the other.

    Band 0 is unfiltered, and band k is low-passed at 2⁻ᵏ times the Nyquist frequency.
    """
    size = len(samples)
    powers = np.empty((bands + 1) * size)
    for band in range(0, bands, 2):  # two filters at once keep the processor busy
        (a0, a1, a2), (b0, b1, b2) = _low_pass(band), _low_pass(band + 1)
        upper, lower = powers[band * size :], powers[(band + 1) * size :]
        x1 = x2 = u1 = u2 = v1 = v2 = 0.0
        for index in range(size):
            x = samples[index]
            fed = x + 2 * x1 + x2
            u, v = a0 * fed - a2 * u2 - a1 * u1, b0 * fed - b2 * v2 - b1 * v1
            upper[index], lower[index] = u * u if band else x * x, v * v
            x1, x2, u1, u2, v1, v2 = x, x1, u, u1, v, v1
    return powers


@kernel()
def _low_pass(octaves: int) -> tuple[float, float, float]:
    """The gain and the two feedback coefficients of a Butterworth filter of second order."""
    warped = np.tan(np.pi / (2 << octaves))
    scale = 1 / (1 + 2**0.5 * warped + warped**2)
    return warped**2 * scale, 2 * (warped**2 - 1) * scale, (1 - 2**0.5 * warped + warped**2) * scale


@kernel()
def halve(samples: Array) -> Array:
    """The means of neighbouring pairs: the signal at half its rate."""
    halved = np.empty(len(samples) // 2)
    for index in range(len(halved)):
        halved[index] = (samples[2 * index] + samples[2 * index + 1]) / 2
    return halved


@kernel(fastmath=True)
def likeliest_onset(
    errors: Array,
    quiet: int,
    inflation: float,
    floor: float,
    bands: int,
    candidates: tuple[int, int],
    expected: tuple[int, int],
) -> tuple[int, float, int]:
    """The onset within `candidates`, its variance, and the length of its rise out of the noise.

    The first `quiet` prediction `errors` are noise. Later noise is expected to have `inflation`
    times their power, plus `floor`. The search has its finest steps within `expected`.
    """
    size, (first, end) = len(errors), candidates
    powers, peaks = band_powers(errors, bands), np.empty(bands)
    low, high = expected[0] - first, expected[1] - first
    for band in range(bands):
        power = powers[band * size : (band + 1) * size]
        scale, peak = 1 / (mean(power[:quiet]) * inflation + floor / (1 << band)), 0.0
        power = power[first:]
        for index in range(len(power)):
            power[index] *= scale
            peak = max(peak, power[index])
        peaks[band] = peak
        for index in range(min(low, len(power))):  # coarse steps would skip an earlier arrival
            if power[index] > _STANDS_OUT:
                low = index
                break

    likelihood, scratch = np.empty(size - first), np.empty(2 * _MOST_LEVELS + 2)
    chance = likelihood[: end - first]
    for _ in range(2):  # a second pass is made if the onset may lie where the steps were coarse
        for index in range(len(likelihood)):
            likelihood[index] = 0
        for band in range(bands):
            power = powers[band * size + first : (band + 1) * size]
            _add_likelihood(power, peaks[band], band, low, high, scratch, likelihood)
        top, later, total, before = -1e300, 0.0, 0.0, (low, high)
        for index in range(len(likelihood) - 1, -1, -1):
            later = likelihood[np.uint64(index)] = later + likelihood[np.uint64(index)]
            top = max(top, later if index < len(chance) else top)
        for index in range(len(chance)):
            # The bands overlap, so their sum counts the same evidence about twice.
            chance[index] = np.exp((chance[index] - top) / 2) if chance[index] > top - 50 else 0.0
            total += chance[index]
            if chance[index] > _POSSIBLE:
                low, high = min(low, index), max(high, index)
        if before[0] - low <= _MARGIN and high - before[1] <= _MARGIN:
            break
    # Noise hides the start of a wave and so makes picks late. The onset is therefore taken at the
    # lower quartile of its probability distribution.
    onset, below, variance = 0, chance[0], 0.0
    while below < total / 4 and onset < len(chance) - 1:
        onset += 1
        below += chance[onset]
    for index in range(len(chance)):
        variance += chance[index] * (index - onset) ** 2

    # The rise ends when some band reaches `_RISEN`, or 70 % of the peak of a weaker signal.
    onset, peak, rise = onset + first, 0.0, size
    for band in range(bands):
        power = powers[band * size + onset : (band + 1) * size]
        for index in range(len(power)):
            peak = max(peak, power[index])
            if 0.7 * peak > _RISEN:
                break
    for band in range(bands):
        index, power = 0, powers[band * size + onset : (band + 1) * size]
        while index < min(len(power), rise) and power[index] < min(_RISEN, 0.7 * peak):
            index += 1
        rise = min(rise, index)
    return onset, variance / total, rise


@kernel(fastmath=True)
def _add_likelihood(
    power: Array, peak: float, band: int, low: int, high: int, scratch: Array, gains: Array
) -> None:
    """Add to `gains` each sample's term of ln P(signal from here on) − ln P(noise to the end).

    The signal is Gaussian, and its power level changes as a Markov chain. This is the chain's
    backward recursion. At the level r, a sample of `power` p has the density r^−½ e^(−p/2r),
    raised to the number of independent samples that it represents. A step of the chain covers more
    samples the further it is from the range `low` to `high`, where the onset is expected.
    """
    stride = max(1, (1 << band) // 4)
    independent = min(1.0, 1.48 / (1 << band))  # 1.48: the low-pass's statistical bandwidth
    levels = min(int(np.log(max(peak, 4.0) / _LEAST_LEVEL) / np.log(4.0)) + 2, _MOST_LEVELS)
    log_highest = np.log(_LEAST_LEVEL) + (levels - 1) * np.log(4.0)
    highest = np.exp(log_highest)
    future, here = scratch[:levels], scratch[levels:]  # from the highest level down
    for level in range(levels):
        future[level] = 1
    end, length, growth = len(power), 0, 0.0
    while end > 0:
        step, distance = stride, max(low - end, end - high) - _MARGIN
        while 3 * step <= distance and step * independent < _COARSEST:
            step *= 2
        begin = max(0, end - step)
        weight = (end - begin) * independent
        if length != end - begin:
            length, growth = end - begin, np.exp(weight * np.log(2.0))
        evidence = 0.0
        for index in range(begin, end):
            evidence += power[np.uint64(index)] * independent / 2
        # One exponential serves all levels: each is the fourth power of that of the level above.
        density, factor, summed = np.exp(-evidence / highest), 1.0, 0.0
        for level in range(levels):
            here[level] = density * factor * future[level]
            summed += here[level]
            density, factor = (density * density) ** 2 if density > 1e-20 else 0.0, factor * growth
        here[levels], higher, drift = here[levels - 1], here[0], _DRIFT * weight
        for level in range(levels):
            moved = (1 - 2 * drift) * here[level] + drift * (here[level + 1] + higher)
            future[level] = moved / summed + 1e-30
            higher = (1 - _LEAP) * here[level] + _LEAP * higher
        gain = (quick_log(summed) + evidence - weight / 2 * log_highest) / length
        for index in range(begin, end):
            gains[np.uint64(index)] += gain
        end = begin


@kernel()
def first_motion(errors: Array, onset: int, model: Array, noise: float, within: int) -> float:
    """The signed peak of the first half-cycle, or NaN if its sign cannot be trusted.

    A sensor's response builds up over a few half-cycles. If noise hides the first, the second
    would be mistaken for it and give the wrong sign. So a half-cycle counts only if the record
    shows that none came before it. The forecast of the noise is subtracted from the samples first.

    `errors` are the prediction errors of `model`, and have the power `noise` before `onset`. The
    half-cycle must rise above the noise no more than `within` samples after the onset.
    """
    signal, deviation = _against_forecast(errors[onset:], model, noise)
    peak, top, end, clear = 0.0, 0, 0, False
    for end in range(len(signal)):
        value = signal[end]
        if peak == 0:
            if end > within:
                break
            peak, top = value if abs(value) > 2.5 * deviation[end] else 0.0, end
        elif value / peak > 1:
            peak, top = value, end
        elif value / peak < 0.5 and abs(value - peak) > 2 * deviation[0]:
            break
        clear |= abs(value) > 4 * deviation[end]
    if not clear:
        return np.nan
    start = top
    while start and signal[start - 1] / peak >= 0.5:
        start -= 1
    # A half-cycle is above half its peak for the middle two thirds of its length.
    length = max(2, int(np.rint(1.5 * (end - start))))
    begin = onset + start - max(1, length // 6)
    # If the half-cycle begins soon after the onset, the samples between are its own weak start.
    known = errors[: onset if begin - onset < length / 2 else begin]
    before, error = _half_cycle(known, begin, length, model, noise)
    before = max(-before if peak > 0 else before, 0.0)
    is_safe = before < 3 * error and before + 2 * error < _OF_FIRST * abs(peak)
    # Low-frequency noise drifts away from its forecast, which must not count as a growing wave.
    highest = -np.inf
    for index in range(min(start + 8 * length, len(signal))):
        highest = max(highest, abs(signal[index]) - 5 * deviation[index] + 3 * deviation[0])
    if highest > 1.8 * (abs(peak) - deviation[0]):
        is_safe &= 2 * error < max(_IF_GROWING * abs(peak), _OF_PEAK * highest)
    return peak if is_safe else np.nan


@kernel(fastmath={"contract"})
def _against_forecast(errors: Array, model: Array, noise: float) -> tuple[Array, Array]:
    """The samples minus the noise's forecast, and the standard error of that forecast."""
    signal, response, deviation = (
        np.empty(len(errors)),
        np.empty(len(errors)),
        np.empty(len(errors)),
    )
    variance = 0.0
    for index in range(len(errors)):
        value, echo = errors[index], 0.0 if index else 1.0
        for lag in range(min(len(model) - 1, index), 0, -1):
            value -= model[np.uint64(lag)] * signal[np.uint64(index - lag)]
            echo -= model[np.uint64(lag)] * response[np.uint64(index - lag)]
        variance += noise * echo**2
        signal[index], response[index], deviation[index] = value, echo, np.sqrt(variance)
    return signal, deviation


@kernel()
def _half_cycle(
    errors: Array, end: int, length: int, model: Array, noise: float
) -> tuple[float, float]:
    """The least-squares peak of a half-cycle of `length` samples before `end`, and its error."""
    if length > end:
        return 0.0, np.inf
    shape = np.empty(len(model) - 1 + length)
    for index in range(len(shape)):
        age = index - len(model) + 1.5
        shape[index] = np.sin(np.pi * age / length) ** 2 if age > 0 else 0.0
    errors, expected = errors[end - length : end], whiten(shape, model)
    product = power = 0.0
    for index in range(len(errors)):
        product += expected[index] * errors[index]
        power += expected[index] ** 2
    return product / power, np.sqrt(noise / power)
