"""The offset between the press's clock and the AE system's, from what both of them recorded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.stages.bursts import BinnedEvents
from aecli.stages.curves import despiked_load, load_column
from aecli.stages.loading import ClockOffset, Loading
from aecli.stages.readings import despiked
from aecli.stages.segments import DROP, SOFTENING

_TAKEN, _SURE = 10, 30  # the odds needed to accept an offset, and to accept it without a warning
_MOST_DROPS, _MOST_PAIRS = 100, 300  # each pair of a drop and a burst suggests an offset
_MOST_LISTED = 3
_HIT_S = 0.005  # a hit may begin so long before the event that makes it loud
_SPREAD = 2.5  # a drop that is faster than the logging spans fewer readings than this
_DRIFT = 1e-4  # how much faster one clock may run than the other
# Weights of the evidence, in log-odds. They were set on the simulated tests of `make trials`.
_COINCIDENCE = 4.0  # the most that a further drop with a burst, or an offset of 0, adds
_BY_SIZE = 0.7  # for each factor of e in the size of a drop
_UNHEARD = 1.0  # subtracted if a drop of the largest size has no burst
_UNEXPLAINED = (1.5, 4)  # the least and most that is subtracted if a loudest burst has no drop
_UNLOADED = 5.0  # subtracted if all the events come while the specimen bears no load
_LATE = 8.0  # subtracted if the recording starts under load, but has no events at first
# Two records of one load.
_MOST_MISFIT = 0.02  # of the variance
_MOST_POINTS = 2**16
_MATCHED = "the two records of the load on each other"


@dataclass(frozen=True)
class _Candidate:
    offset_s: float
    within_s: float  # offsets within this distance count as the same
    log_odds: float
    reason: str


def find_clock(
    loading: Loading, activity: BinnedEvents, own_loads: Iterable[Table], given_s: float | None
) -> ClockOffset:
    """The offset that is given, or else the one that clearly beats chance and all others.

    `own_loads` are the AE system's own inputs, of which one may be the load. The offset is to be
    added to the curve's times.
    """
    source, candidates = "drops and bursts", _by_bursts(loading, activity)
    if matches := [found for each in own_loads if (found := _matched(loading.curve, each))]:
        match = max(matches, key=lambda each: each.log_odds)
        # If the AE system logged the load more coarsely than the press, a burst is more exact.
        for each in candidates[:1]:
            finer = each.within_s - activity.burst_s < match.within_s / 5
            agrees = abs(each.offset_s - match.offset_s) < match.within_s / 2
            if finer and agrees and each.log_odds > np.log(_TAKEN):
                match = replace(match, offset_s=each.offset_s)
        # An input may be another gauge that only looks like the load, so clear bursts still count.
        clear = candidates[:1] if candidates and _odds(candidates) >= _TAKEN else []
        source, candidates = "matched curves", _distinct([match, *clear])
    best, odds = (candidates[0], _odds(candidates)) if candidates else (None, 0.0)
    if given_s is not None:
        if best and abs(best.offset_s - given_s) <= best.within_s:
            return ClockOffset(given_s, "given", odds)
        if best and odds >= _SURE:
            evidence = f"{source} give an offset of {best.offset_s:+.2f} s"
            doubt = f"{evidence}, not the given {given_s:g} s"
            return ClockOffset(given_s, "given", 1 / odds, doubt)
        return ClockOffset(given_s, "given")
    if best is None or odds < _TAKEN:
        raise _question(loading, activity, candidates)
    doubt = f"the offset of {best.offset_s:+.2f} s has odds of only {odds:.0f} to 1"
    return ClockOffset(best.offset_s, source, odds, doubt * (odds < _SURE))


def _odds(candidates: list[_Candidate]) -> float:
    """The odds that the first candidate is right, against another one or none being right."""
    others = np.logaddexp.reduce([0.0, *(each.log_odds for each in candidates[1:])])
    return float(np.exp(min(candidates[0].log_odds - others, np.log(1e6))))


def _by_bursts(loading: Loading, activity: BinnedEvents) -> list[_Candidate]:
    """The distinct offsets that put a drop on a burst, the likeliest first.

    Further drops that meet a burst speak for an offset. A silent drop, a loud burst with no drop,
    and hits while the specimen bears no load speak against it.
    """
    drops_s, halves_s, sizes = _drops(loading, activity.burst_s)
    bursts_s, evidence = activity.bursts()
    if not (len(drops_s) and len(bursts_s)):
        return []
    sizes = sizes / sizes.max()
    # A drop's time is known to half a reading, and a burst's to a quarter of its length.
    exact_s = halves_s + max(activity.burst_s / 4, _HIT_S)
    within_s = exact_s + 0.75 * activity.burst_s
    # Where drops are many or coarsely timed, or bursts come in a crowd, they meet by chance.
    room_s = np.ptp(loading.curve["time_s"]) / len(sizes) / 2
    peers = (evidence >= evidence[:, None] - 1) & ~np.eye(len(evidence), dtype=bool)
    spacing_s = np.where(peers, np.abs(bursts_s - bursts_s[:, None]), room_s).min(axis=1)
    rare = np.minimum(np.log(spacing_s / 2 / exact_s[:, None]), _COINCIDENCE)
    pairs = evidence + _BY_SIZE * np.log(sizes[:, None])  # by drop and burst
    around = (np.abs(activity.time_s - each_s) <= 4 * activity.burst_s for each_s in bursts_s)
    energies = np.array([activity.energy[rows].sum() for rows in around]) * (evidence > 1)
    loudest = energies > energies.max() / 4  # a knock has too little evidence to count
    found = []
    for pair in np.argsort(-pairs, axis=None)[:_MOST_PAIRS].tolist():
        drop, burst = divmod(pair, len(bursts_s))
        offset_s = bursts_s[burst] - drops_s[drop]
        apart_s = np.abs(bursts_s - offset_s - drops_s[:, None])
        reach_s = within_s + halves_s[drop] + _DRIFT * np.abs(drops_s - drops_s[drop])
        met = (apart_s <= reach_s[:, None]) & (apart_s == apart_s.min(axis=0))
        met[drop], met[:, burst] = False, False
        if (pairs[met] > pairs[drop, burst]).any():
            continue  # a better pair gives this offset more exactly
        closeness = rare - np.log(np.maximum(apart_s / exact_s[:, None], 1))
        others = np.where(met, pairs + closeness.clip(0), 0).max(axis=1).clip(0)
        silent = sizes * ~met.any(axis=1) * (np.arange(len(sizes)) != drop)
        heard = (drops_s + offset_s > 0) & (drops_s + offset_s < activity.time_s[-1])
        log_odds = pairs[drop, burst] + others.sum() - np.log(sizes.sum())
        log_odds -= _UNHEARD * (silent[heard].sum() + silent[~heard].max(initial=0))
        log_odds -= _misplaced(loading, activity, offset_s)
        met[drop, burst] = True
        if not met[:, loudest].any(axis=0).all():
            weaker = energies.max() / max(energies[burst], 1e-9 * energies.max())
            log_odds -= np.clip(np.log(weaker) + _UNEXPLAINED[0], *_UNEXPLAINED)
        # Each clear pair gives a range for the offset. The middle of their overlap is taken.
        rows, columns = np.nonzero(met & (evidence >= min(evidence[burst], np.log(_TAKEN))))
        shifts_s = bursts_s[columns] - drops_s[rows]
        offset_s = ((shifts_s - exact_s[rows]).max() + (shifts_s + exact_s[rows]).min()) / 2
        if (np.abs(shifts_s) <= exact_s[rows]).all():  # one trigger often starts both systems
            offset_s, log_odds = 0.0, log_odds + max(rare[drop, burst], 0)
        reason = f"the drop at {drops_s[drop]:.6g} s on the burst at {bursts_s[burst]:.6g} s"
        found.append(_Candidate(float(offset_s), within_s[drop], log_odds, reason))
    return _distinct(sorted(found, key=lambda each: -each.log_odds))


def _distinct(candidates: list[_Candidate]) -> list[_Candidate]:
    kept: list[_Candidate] = []
    for each in candidates:
        if all(abs(each.offset_s - k.offset_s) > each.within_s + k.within_s for k in kept):
            kept.append(each)
    return kept


def _drops(loading: Loading, burst_s: float) -> tuple[Array, Array, Array]:
    """The time, its uncertainty in s, and the size of each of the largest drops.

    The time is the middle of the step between two readings in which the drop strikes, and the
    uncertainty is half that step. The size is the fall in load², which is proportional to the
    elastic energy that is set free.
    """
    time_s, load = loading.curve["time_s"], despiked_load(loading.curve)
    spans = loading.load_path.segments.of(DROP) if loading.load_path else []
    rows = np.array([a + np.diff(load[a : b + 1]).argmin() for a, b in spans], int)
    if spans:
        # A slow fall has no exact time. If the travel is unknown, it may also be an unloading.
        ram = {"displacement_m", "displacement_v"}.intersection(loading.curve)
        longest_s = (10 if ram else 2) * burst_s
        steps = -np.diff(load[np.array(spans)])[:, 0] / (load[rows] - load[rows + 1])
        rows = rows[(steps < _SPREAD) | (steps * np.diff(time_s)[rows] < longest_s)]
    load = load - load.min()
    around_s = [time_s[rows] - burst_s / 4, time_s[rows + 1] + burst_s / 4]
    before, after = np.interp(around_s, time_s, load)
    sizes = np.maximum(before**2 - after**2, load[rows] ** 2 - load[rows + 1] ** 2)
    largest = np.argsort(-sizes)[: min(_MOST_DROPS, int(np.count_nonzero(sizes > 0)))]
    falls = -np.diff(load, prepend=load[0])
    rows -= falls[rows] > falls[rows + 1] / 4  # a reading caught the drop under way
    halves_s = (time_s[rows + 1] - time_s[rows]) / 2
    return (time_s[rows] + halves_s)[largest], halves_s[largest], sizes[largest]


def _misplaced(loading: Loading, activity: BinnedEvents, offset_s: float) -> float:
    """The log-odds against an offset, from where it puts the events and the recording's start."""
    start_s, end_s = loading.loaded_s
    margin_s = 0.01 * (end_s - start_s) + 4 * activity.burst_s
    loaded = activity.events_between(start_s + offset_s - margin_s, end_s + offset_s + margin_s)
    unloaded = 1 - float(loaded) / activity.events.sum()
    first_s, usual_gap_s = activity.time_s[0], np.ptp(activity.time_s) / activity.events.sum()
    late = np.nan_to_num(loading.share_at(np.array([-offset_s]))[0]).clip(0, 1)
    return float(_UNLOADED * unloaded + _LATE * min(2 * late, 1) ** 2 * (first_s > 5 * usual_gap_s))


def _has(loading: Loading, *kinds: int) -> bool:
    return bool(loading.load_path and loading.load_path.segments.of(*kinds))


def _question(loading: Loading, activity: BinnedEvents, candidates: list[_Candidate]) -> AecliError:
    if candidates and candidates[0].reason == _MATCHED:
        finding = "an input of the AE system and the bursts of AE disagree"
    elif not len(_drops(loading, activity.burst_s)[0]):
        how = "falls only gradually, and " * _has(loading, DROP, SOFTENING)
        finding = f"the load {how}has no sudden drop to match to a burst of AE"
    elif sum(each.log_odds > 0 for each in candidates) > 1:
        finding = "the load's drops and the bursts of AE fit several offsets"
    else:
        finding = "no burst of AE is clearly that of the load's drop"
    listed = _distinct([*candidates[:_MOST_LISTED], *_rough_candidates(loading, activity)])
    digits = 2 if activity.burst_s > 0.05 else 4
    choices = [
        f"--clock-offset-s {round(each.offset_s, digits):.10g} puts {each.reason}"
        for each in listed
        if each.offset_s
    ]
    first_s = loading.curve["time_s"][0]  # if it comes after all the hits, it is a time of day
    together_s = -first_s if first_s > activity.time_s.max(initial=0) else 0
    choices.append(
        f"--clock-offset-s {together_s:.10g} is right if one trigger started both systems"
    )
    return AecliError(
        f"{finding}, so the offset between the press's clock and the AE system's is unknown",
        "Give the seconds to add to the curve's times, best from the two systems' start times. "
        f"These are only guesses, and all may be wrong: {'; '.join(choices)}",
    )


def _rough_candidates(loading: Loading, activity: BinnedEvents) -> list[_Candidate]:
    """Offsets to suggest to the user, although nothing confirms them."""
    if len(activity.time_s) < 2:
        return []
    time_s, found = loading.curve["time_s"], []
    width_s = 0.02 * np.ptp(time_s)
    load = loading.curve[load_column(loading.curve)]
    if _has(loading, DROP, SOFTENING):
        falls = load - np.interp(time_s + width_s, time_s, load)
        fall_s = time_s[np.flatnonzero(falls >= 0.95 * falls.max())].mean() + width_s / 2
        starts_s = activity.time_s - width_s / 2
        counts = activity.events_between(starts_s, activity.time_s + width_s / 2)
        busiest_s = activity.time_s[counts.argmax()]
        reason = f"the fastest fall, near {fall_s:.6g} s, on the most hits"
        found.append(_Candidate(busiest_s - fall_s, 0, -np.inf, reason))
    bursts_s, evidence = activity.bursts()
    if len(bursts_s) and not _has(loading, DROP):  # a press may stop at the break
        burst_s = bursts_s[evidence.argmax()]
        reason = f"the curve's end on the burst at {burst_s:.6g} s"
        found.append(_Candidate(burst_s - time_s[-1], 0, -np.inf, reason))
    return found


def _matched(curve: Table, own: Table) -> _Candidate | None:
    """The one offset at which two records are the same load, in whatever scale and sign."""
    records = [
        (each["time_s"][known], despiked(each[load_column(each)][known]))
        for each in (curve, own)
        if (known := np.isfinite(each[load_column(each)])).sum() >= 10
    ]
    if len(records) < 2 or not all(np.ptp(time_s) and np.ptp(load) for time_s, load in records):
        return None
    durations_s = [np.ptp(time_s) for time_s, _ in records]
    step_s = max(max(durations_s) / _MOST_POINTS, min(np.ptp(t) / len(t) for t, _ in records))
    press, heard = (np.interp(np.arange(t[0], t[-1], step_s), t, load) for t, load in records)
    misfits = _misfits(press, heard)
    best = int(misfits.argmin())
    # A straight or a repeating load fits at many offsets.
    alike = np.flatnonzero(misfits <= 1.5 * misfits[best] + 1e-7)
    if misfits[best] > _MOST_MISFIT or np.ptp(alike) > 2 + 0.04 * min(len(press), len(heard)):
        return None
    offset_s = records[1][0][0] - records[0][0][0] + (best - len(press) + 1) * step_s
    # The records are compared at the coarser one's readings, as it is unknown between them.
    coarse = int(np.ptp(records[1][0]) / len(records[1][0]) > durations_s[0] / len(records[0][0]))
    (time_s, load), fine = records[coarse], records[1 - coarse]
    reading_s = np.ptp(time_s) / len(time_s)

    def distance(shift_s: float) -> float:
        """The mean absolute misfit. A drop between two readings would dominate a squared one."""
        other = np.interp(time_s + (-shift_s if coarse else shift_s), *fine, np.nan, np.nan)
        if (both := np.isfinite(other)).sum() < 3:
            return np.inf
        x, y, kept = other[both], load[both], both[both]
        for _ in range(2):  # the second line is fitted without such readings
            x, y = x - x[kept].mean(), y - y[kept].mean()
            rest = np.abs(y - x * np.dot(x[kept], y[kept]) / (np.dot(x[kept], x[kept]) or 1))
            kept = rest <= np.quantile(rest, 0.95)
        return float(rest.mean())

    for reach_s in np.array([6, 0.5, 0.05]) * max(step_s, reading_s):
        offset_s = min(offset_s + np.linspace(-reach_s, reach_s, 25), key=distance)
    if abs(offset_s) <= step_s / 2:  # one trigger often starts both systems
        offset_s = 0.0
    return _Candidate(
        float(offset_s), 2 * max(step_s, reading_s), -np.log(misfits[best] + 1e-6), _MATCHED
    )


def _misfits(one: Array, other: Array) -> Array:
    """1 − r² of two series at each lag from 1 − len(one) on, or 1 where they overlap too little."""
    size = len(one) + len(other) - 1
    padded = 1 << size.bit_length()
    first, second = (
        np.fft.rfft(((each - each.mean()) / (each.std() or 1)) ** np.arange(3)[:, None], padded)
        for each in (one[::-1], other)
    )
    count, x, xx, y, yy, xy = (
        np.fft.irfft(first[i] * second[j], padded)[:size]
        for i, j in ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1))
    )
    spreads = (count * xx - x**2) * (count * yy - y**2)
    enough = (count > max(10, min(len(one), len(other)) / 3)) & (spreads > 1e-4 * count**4)
    return np.where(enough, 1 - (count * xy - x * y) ** 2 / np.where(enough, spreads, 1), 1).clip(0)
