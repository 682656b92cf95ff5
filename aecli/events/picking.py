"""The onset of an arrival, its uncertainty and its first motion. The method has no settings.

1. Akaike's information criterion (AIC) gives a rough onset, in the octave with the clearest rise.
2. An autoregressive model is fitted to the noise before that onset. Its prediction errors are white
   for any noise, so they emphasise the frequencies at which the signal is above the noise.
3. For each sample near the rough onset, we compute the likelihood that the noise ends there and a
   louder signal of varying level begins. The AIC alone assumes one signal level, and so would
   skip a weak first arrival in favour of a stronger later one.
4. The pick is kept only if two models, one before and one after the onset, explain the record far
   better than a single model.
5. A faint arrival just before a sudden, much stronger one is a precursor, and counts as noise.

Lengths are in samples. Step 3 uses a window of limited length, so a long pre-trigger changes
nothing. The functions take the samples of many records joined in one array, and every position is
an index into that array.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aecli.columns import TRIGGER_OFFSET
from aecli.compiled import kernel, quick_log
from aecli.events.onset_model import (
    first_motion,
    fit_noise,
    halve,
    less_mean,
    likeliest_onset,
    mean,
    mean_square,
    whiten,
)
from aecli.records.signals import Waveforms, trigger_time_s
from aecli.records.tables import Array, Table, numbers
from aecli.threads import in_threads

ONSET_COLUMNS = ("onset_time_s", "onset_error_s", "first_motion_v")
TRIGGER_COLUMNS = ("time_s", TRIGGER_OFFSET, "threshold_v")  # what picking reads of a hit

_ORDER = 10  # of the noise model
_SHORTEST = 8  # the fewest samples of noise before an onset, and of signal from it on
_EVIDENCE = 28.0  # the log-likelihood ratio that noise alone reaches in about 1 record of 300
_EVIDENCE_NEARBY = 10.0  # this is enough if a threshold or a location predicts an arrival
# Step 4 is skipped if the 64 prediction errors after the onset have over 100 times the noise's
# power, and more than 256 samples of noise come before the onset.
_OBVIOUS, _LONG_NOISE = 100.0, 256
_FAINT = 0.02  # a precursor stays under this share of the record's peak
_SAME_HIT_S = 100e-6  # an arrival this long after the threshold crossing may be a hit of its own
# Step 4 tries the signal's length divided by each of these. Short parts are quick, so they lead.
_DIVISORS = 3 ** np.array([2, 3, 1, 0, *range(4, 16)])
_INDEX_BITS = 2**28 - 1
_PART_SAMPLES = 2**20
_WINDOW_MARGIN = 8  # the picker's filters need this many samples on each side of a window


class Picks(NamedTuple):
    """One value per waveform, NaN where there is no arrival."""

    onset: Array  # in samples from the waveform's first
    error: Array  # the onset's standard deviation, in samples
    first_motion_v: Array  # the peak of the first half-cycle; NaN too if noise hides its sign


def onsets(hits: Table, waveforms: Waveforms) -> Table:
    """The `ONSET_COLUMNS` of these hits. With no clock, onsets count from the record's trigger."""
    return _as_columns(pick_waveforms(waveforms, numbers(hits, "threshold_v")), hits, waveforms)


def onsets_near(hits: Table, waveforms: Waveforms, expected_s: Array, within_s: Array) -> Table:
    """The onsets that are found within `within_s` of where they are expected."""
    rate_hz = np.nan_to_num(waveforms.sample_rate_hz)
    middle = waveforms.pretrigger + (expected_s - trigger_time_s(hits)) * rate_hz
    half = within_s * rate_hz + _WINDOW_MARGIN
    earliest, latest = np.clip([middle - half, middle + half], -1, waveforms.lengths)
    return _as_columns(pick_between(waveforms, earliest, latest), hits, waveforms)


def _as_columns(picks: Picks, hits: Table, waveforms: Waveforms) -> Table:
    rate_hz = waveforms.sample_rate_hz
    onset_s = trigger_time_s(hits) + (picks.onset - waveforms.pretrigger) / rate_hz
    values = onset_s, picks.error / rate_hz, picks.first_motion_v
    return dict(zip(ONSET_COLUMNS, values, strict=True))


def pick_waveforms(waveforms: Waveforms, threshold_v: Array | float = np.nan) -> Picks:
    """Pick each waveform's first arrival.

    Where `threshold_v` is a number, the arrival is the one that crossed it after the pre-trigger,
    even if the waveform holds a stronger one over 100 µs later.
    """
    thresholds = threshold_v / abs(waveforms.volts_per_count)
    same_hit = _SAME_HIT_S * waveforms.sample_rate_hz
    return _in_parts(_pick, waveforms, waveforms.pretrigger, thresholds, same_hit)


def pick_between(waveforms: Waveforms, earliest: Array, latest: Array) -> Picks:
    """Pick an arrival that is expected between two samples of each waveform."""
    return _in_parts(_pick_between, waveforms, earliest, latest)


def _in_parts(pick: Callable[..., Array], waveforms: Waveforms, *columns: Array) -> Picks:
    found = np.full((3, len(waveforms)), np.nan)

    def pick_rows(rows: Array) -> None:
        part = waveforms.take(rows)
        starts, ends = part.offsets[:-1], part.offsets[1:]
        found[:, rows] = pick(part.samples.astype(float), starts, ends, *(x[rows] for x in columns))
        found[0, rows] -= starts

    in_threads(pick_rows, waveforms.in_runs(np.flatnonzero(waveforms.usable()), _PART_SAMPLES))
    return Picks(found[0], found[1], found[2] * waveforms.volts_per_count)


def _pick(
    samples: Array, starts: Array, ends: Array, triggers: Array, thresholds: Array, same_hit: Array
) -> Array:
    """The fields of `Picks` as rows, with the onsets as indices into `samples`."""
    padded_to, latest = starts.copy(), ends.copy()
    _padding_and_crossing(samples, starts + triggers, thresholds, padded_to, latest)
    found = np.full((3, len(starts)), np.nan)

    # A constant start is either padding before the noise, or a record without any noise.
    whole = padded_to - starts < _SHORTEST
    rows = np.flatnonzero(~whole)
    found[:, rows] = _first_arrivals(samples, padded_to[rows], ends[rows], latest[rows])
    for row in rows[~(found[0, rows] - padded_to[rows] >= 4 * _SHORTEST)].tolist():
        whole[row] = not _is_steady(samples[padded_to[row] : ends[row]])
    found[:, whole] = _first_arrivals(samples, starts[whole], ends[whole], latest[whole])

    # Pick again after each precursor, until none is left.
    hit_ends = np.minimum(latest + same_hit, ends).astype(np.int64)
    rows = np.flatnonzero(found[0] > starts)
    while len(rows):
        early = found[0, rows].astype(np.int64)
        loud = early.copy()
        _skip_precursors(samples, starts[rows], hit_ends[rows], loud)
        rows, early, loud = (each[loud > early] for each in (rows, early, loud))
        later = _first_arrivals(samples, early, ends[rows], loud + 1)
        rows = rows[later[0] > early]
        found[:, rows] = later[:, later[0] > early]
    return found


def _is_steady(samples: Array) -> bool:
    """Whether the powers of the four quarters lie within a factor of 4, as those of noise do."""
    if (part := len(samples) // 4) < 2:
        return True
    powers = samples[: 4 * part].reshape(4, part).var(axis=1)
    return bool(powers.max() <= 4 * powers.min())


class _Records(NamedTuple):
    """The bounds of each record in the joined samples, and the results of step 1."""

    start: Array
    end: Array
    floor: Array  # the lowest noise power that the record's resolution allows
    onset: Array  # the rough onset, or −1
    octave: Array  # how often the rate was halved to find it

    @classmethod
    def of(cls, samples: Array, starts: Array, ends: Array, seen_to: Array) -> "_Records":
        rough, octaves = np.full(len(starts), -1), np.zeros(len(starts), np.int64)
        records = cls(starts.copy(), ends.copy(), np.empty(len(starts)), rough, octaves)
        _first_look(samples, records, seen_to)
        return records

    def take(self, rows: Array) -> "_Records":
        return _Records(*(each[rows] for each in self))

    @property
    def span(self) -> Array:
        """How many samples the noise is modelled on: more for a signal of low frequency."""
        return np.asarray(1024 << np.maximum(self.octave - 3, 0))


def _first_arrivals(samples: Array, starts: Array, ends: Array, latest: Array) -> Array:
    """Steps 1 to 4, for onsets no later than `latest`."""
    found = np.full((4, len(starts)), np.nan)
    if not len(starts):
        return found[:3]
    records = _Records.of(samples, starts, ends, np.minimum(2 * latest - starts + 64, ends))
    roomy = np.minimum((ends - starts) // 4, latest - starts) >= _SHORTEST
    rows = np.flatnonzero(roomy & (records.onset >= 0))
    found[0, rows] = np.minimum(records.onset, latest)[rows]
    for _ in range(6):  # repeat until the window of the noise model ends before the onset
        these, onset = records.take(rows), found[0, rows].astype(np.int64)
        margin = np.minimum(2 << these.octave, (onset - these.start) // 4)
        noise_end = np.maximum(onset - margin, these.start + _SHORTEST)
        bounds = noise_end - these.span // 2, np.minimum(latest[rows], onset + these.span // 4)
        expected = noise_end, onset + 2 * margin
        found[:, rows] = _refined(samples, these, noise_end, *bounds, *expected)
        if not len(rows := rows[found[0, rows] < noise_end]):
            break
    needed = np.where(latest < ends, _EVIDENCE_NEARBY, _EVIDENCE)
    return _if_evident(samples, records, found, needed)


def _pick_between(samples: Array, starts: Array, ends: Array, early: Array, late: Array) -> Array:
    earliest, latest = (starts + np.nan_to_num(each).astype(np.int64) for each in (early, late))
    records = _Records.of(samples, starts, ends, ends)
    # The record is shortened, so that a later wave does not count as evidence for this onset.
    records = records._replace(end=np.minimum(latest + (16 << records.octave), ends))
    rows = (earliest - starts >= 4 * _SHORTEST) & (latest <= ends - _SHORTEST) & (earliest < latest)
    found, bounds = np.full((4, len(starts)), np.nan), (earliest[rows], latest[rows])
    found[:, rows] = _refined(samples, records.take(rows), earliest[rows], *bounds, *bounds)
    found[:, (found[0] <= earliest) | (found[0] >= latest)] = np.nan
    return _if_evident(samples, records, found, np.full(len(starts), _EVIDENCE_NEARBY))


def _refined(samples: Array, records: _Records, *bounds: Array) -> Array:
    found = np.empty((4, len(records.start)))
    _refine(samples, records, records.span, np.stack(bounds), found)
    return found


def _if_evident(samples: Array, records: _Records, found: Array, needed: Array) -> Array:
    """Step 4: the picks `found`, or NaN where the evidence is less than `needed`."""
    onsets = np.nan_to_num(found[0], nan=-1).astype(np.int64)
    evidence = np.where((found[3] > _OBVIOUS) & (onsets - records.start > _LONG_NOISE), np.inf, 0)
    _weigh_changes(samples, records._replace(onset=onsets), records.span, needed, evidence)
    return np.where(evidence >= needed, found[:3], np.nan)


@kernel()
def _padding_and_crossing(
    samples: Array, triggers: Array, thresholds: Array, starts: Array, ends: Array
) -> None:
    """Move each start past a constant run, and each end to just after the first crossing."""
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        while starts[row] < end and samples[starts[row]] == samples[start]:
            starts[row] += 1
        if thresholds[row] > 0 and start <= triggers[row]:
            offset = mean(samples[start:end])
            for index in range(triggers[row], end):
                if abs(samples[index] - offset) >= 0.9 * thresholds[row]:
                    ends[row] = index + 1
                    break


@kernel(fastmath=True)
def _skip_precursors(samples: Array, starts: Array, ends: Array, onsets: Array) -> None:
    """Move each onset that belongs to a precursor on to where the record stops being faint.

    An onset belongs to a precursor if the record stays faint for over three times as long as it
    then takes to grow tenfold.
    """
    for row in range(len(starts)):
        zero, after = mean(samples[starts[row] : onsets[row]]), samples[onsets[row] : ends[row]]
        peak = 0.0
        for index in range(len(after)):
            peak = max(peak, abs(after[index] - zero))
        faint = risen = 0
        while risen < len(after) and abs(after[risen] - zero) < 10 * _FAINT * peak:
            risen += 1
        while faint < risen and abs(after[faint] - zero) <= _FAINT * peak:
            faint += 1
        if faint > 3 * (risen - faint) + _SHORTEST:
            onsets[row] += faint


@kernel(fastmath=True)
def _first_look(joined: Array, records: _Records, seen_to: Array) -> None:
    """Fill in each record's floor, rough onset and octave.

    The floor is q²/12 for the smallest step q between two samples, but at most 120 dB below the
    largest step. The rough onset is the sample k that maximises n ln P − k ln P₁ − (n − k) ln P₂.
    Here P is the power of the n second differences up to their peak, and P₁ and P₂ are the powers
    before and after k. The search is repeated for each octave, at half the sample rate each time.
    """
    for row in range(len(seen_to)):
        samples = joined[records.start[row] : records.end[row]]
        smallest, largest = 1e300, 0.0
        for index in range(len(samples) - 1):
            step = abs(samples[index + 1] - samples[index])
            smallest, largest = min(smallest, step if step > 0 else 1e300), max(largest, step)
        floor = max(max(min(smallest, largest) ** 2 / 12, 1e-12 * largest**2), 1e-200)
        records.floor[row] = floor

        samples = joined[records.start[row] : seen_to[row]]
        energy, gains = np.empty(len(samples) + 1), np.empty(len(samples) // 2)
        best, octave = 0.0, 0
        while len(samples) >= 4 * _SHORTEST:
            for index in range(len(samples) - 2):
                change = samples[index + 2] - 2 * samples[index + 1] + samples[index]
                energy[index + 1] = change**2 + floor
            last, highest = energy[_SHORTEST - 2 : len(samples)], 0
            for index in range(len(last) - 4):
                recent = (last[index] + last[index + 1]) + (last[index + 2] + last[index + 3])
                # An argmax that can be vectorised: positive floats order as their bits do, and
                # the lowest bits are replaced by the index.
                highest = max(highest, int(np.float64(recent).view(np.int64) | _INDEX_BITS) - index)
            peak = _SHORTEST + _INDEX_BITS - (highest & _INDEX_BITS)
            size, total = min(len(samples) - 2, peak + _SHORTEST), 0.0
            for index in range(size):
                total = energy[index + 1] = total + energy[index + 1]
            whole = size * quick_log(total / size)
            for index in range((size - _SHORTEST) // 2):
                split = np.int32(_SHORTEST + 2 * index)  # int32 lets the loop be vectorised
                early, later = energy[np.uint64(_SHORTEST + 2 * index)], float(size) - split
                before, after = early / split, (total - early) / later
                gain = whole - split * quick_log(before) - later * quick_log(after)
                gains[index] = gain if after > 1.5 * before else 0.0
            for index in range((size - _SHORTEST) // 2):
                if gains[index] > best:
                    best, records.octave[row] = gains[index], octave
                    onset = (_SHORTEST + 2 * index + 2) << octave
                    records.onset[row] = records.start[row] + onset
            samples, octave = halve(samples), octave + 1


@kernel()
def _refine(samples: Array, records: _Records, spans: Array, bounds: Array, found: Array) -> None:
    """Write each record's onset, its error, its first motion and its rise in power to `found`.

    The five rows of `bounds` are the end of the noise, the earliest and the latest allowed onset,
    and the start and end of the range in which the onset is expected.
    """
    for row in range(len(spans)):
        noise_end, span, floor = bounds[0, row], spans[row], records.floor[row]
        start = max(records.start[row], noise_end - span)
        window = samples[start : min(bounds[2, row] + span // 8, records.end[row])]
        window = less_mean(window, noise_end - start)
        order = min(_ORDER, (noise_end - start) // 10)
        model = fit_noise(window[: noise_end - start], order)[0]
        errors = whiten(window, model)
        start += order  # errors[0] belongs to this sample
        quiet, bands = noise_end - start, 1
        while bands < records.octave[row] + 4 and _SHORTEST << bands <= quiet:
            bands += 1
        first = max(bounds[1, row] - start, quiet // 4)
        candidates = first, max(min(bounds[2, row] + 1 - start, len(errors)), first + 1)
        expected = bounds[3, row] - start, bounds[4, row] - start
        # A model predicts new samples worse than those it was fitted to. This is the factor of
        # Akaike's final prediction error.
        inflation = (quiet + order) / (quiet - order)
        onset, variance, rise = likeliest_onset(
            errors, quiet, inflation, floor, bands, candidates, expected
        )
        found[0, row], found[1, row] = start + onset, np.sqrt(variance + (rise / 2) ** 2 + 0.5**2)
        noise = mean_square(errors[:quiet]) + floor
        found[2, row] = first_motion(errors[: onset + span // 4], onset, model, noise, 2 * rise + 2)
        found[3, row] = mean_square(errors[onset : onset + 64]) / noise


@kernel()
def _weigh_changes(
    samples: Array, records: _Records, spans: Array, enough: Array, best: Array
) -> None:
    """Write the evidence for each onset to `best`, stopping once it is `enough`.

    The evidence is the log-likelihood ratio of two autoregressive models, one on each side of the
    onset, against one model of both sides. It is the greatest over a few rates and signal lengths.
    """
    for row in range(len(spans)):
        onset, floor = records.onset[row], records.floor[row]
        if onset < 0 or best[row] >= enough[row]:
            continue
        start = max(records.start[row], onset - spans[row])
        split = onset - start
        both = less_mean(samples[start : min(onset + spans[row], records.end[row])], split)
        while min(split, len(both) - split) >= _SHORTEST and best[row] < enough[row]:
            order, joint_order = min(_ORDER, split // 10), min(_ORDER, split // 3)
            model, quiet = fit_noise(both[:split], order)
            quiet = quiet * (split + order) / (split - order) + floor
            unforeseen = whiten(both[split - order :], model)
            for divisor in _DIVISORS:
                length = len(unforeseen) // divisor
                if best[row] >= enough[row] or length < _SHORTEST:
                    continue
                if mean_square(unforeseen[:length]) > 1.5 * quiet:
                    part, early = both[: split + length], split - joint_order
                    errors = whiten(part, fit_noise(part, joint_order)[0])
                    own = fit_noise(part[split:], min(joint_order, length // 16))[1]
                    loud = min(own, mean_square(errors[early:]))
                    gain = len(errors) * np.log(mean_square(errors) + floor)
                    gain -= early * np.log(quiet) + length * np.log(loud + floor)
                    best[row] = max(best[row], gain / 2)
            both, split = halve(both[split % 2 :]), split // 2
