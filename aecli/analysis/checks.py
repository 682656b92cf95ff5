"""Which specimens lie far from their peers, by a rule that a few odd ones cannot bend.

The specimens of a study that deserve a look. docs/study.md gives each rule.

A finding is no verdict: it says what differs, by how much, and from what.

What each channel of a specimen heard, and which channels seem dead, noisy or badly set.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from aecli.analysis.health import amplitude_problems
from aecli.errors import listing
from aecli.records.summary import LEFT_OUT, Summary
from aecli.records.tables import Array, Table, as_text, numbers, row_count, table_of_rows, take
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.loading import ClockOffset

FEWEST_PEERS = 3  # with two, nothing says which is the odd one
_DEVIATIONS = 3.5  # Iglewicz and Hoaglin's limit for a score from the median
_DEVIATION_PER_MAD = 1.4826

_COUNT_FACTOR = 3.0
_STRENGTH_FACTOR = 1.75
_MANY_UNSTAGED = 0.25  # of the hits
_OFFSET_APART_S = 2.0
_SHAPE_POINTS = 41
_RISE_FROM = 0.1  # of the way to the highest load, so that seating and a lead-in do not count
_SHAPE_APART = 0.1  # of the peak
_SHAPE_FACTOR = 4  # times the distance at which the other curves have their nearest

# Each group's first column that has values is compared: its words, its unit and that unit's size.
_OF_CURVE = (
    {"peak_stress_pa": ("peak stress", "MPa", 1e6), "peak_load_n": ("peak load", "kN", 1e3)},
    {"modulus_pa": ("modulus", "GPa", 1e9), "stiffness_n_per_m": ("stiffness", "kN/mm", 1e6)},
)

# What `channel_rows` reads. Any may be lacking.
CHANNEL_COLUMNS = ("channel", "time_s", "amplitude_db", "clipped", "background_db")

Finding = tuple[str, str, str]  # the specimen, the check, and whole sentences

_DEAD = 10  # times fewer hits than the other channels have
_NOISY = 5  # times more
_FEWEST_MISSED = 40  # hits that a channel should have had, before their lack means anything
_FEWEST_FOR_LEVEL = 10  # hits
_LEVEL_DB = 4.5  # under the 6 dB of the smallest usual slip in a gain
_BACKGROUND_DB = 9.0
_OFTEN_CLIPPED = 0.05  # of a channel's hits
_FEWEST_CLIPPED = 5
_PILE_DB = 5.0


@dataclass(frozen=True)
class Outlier:
    row: int
    usual: float  # the median of its peers
    in_group: bool  # its peers are its group, and not the whole study


def outliers(values: Array, least: float, groups: Array | None = None) -> Iterator[Outlier]:
    """The values that are at least `least`, and 3.5 robust deviations, from their group's median.

    The deviation is pooled over the groups, as one group is too small to show it. A value whose
    group is too small for a median is set against all values, and must differ from its group too.
    """
    known = np.isfinite(values)
    if known.sum() < FEWEST_PEERS:
        return
    groups = np.full(len(values), "") if groups is None else groups
    in_group, usual = np.zeros(len(values), bool), np.full(len(values), np.median(values[known]))
    overall = _deviation((values - usual)[known])
    residuals = []
    for name in set(groups[known].tolist()) - {""}:
        if (members := known & (groups == name)).sum() >= FEWEST_PEERS:
            in_group[members], usual[members] = True, np.median(values[members])
            own = np.sort(np.abs(values - usual)[members])
            residuals += own[len(own) % 2 :].tolist()  # the median's own 0 is no scatter
    within = _deviation(np.array(residuals)) if residuals else overall
    far = np.abs(values - usual) > np.maximum(
        least, _DEVIATIONS * np.where(in_group, within, overall)
    )
    for row in np.flatnonzero(far).tolist():
        alike = (groups == groups[row]) & (np.abs(values - values[row]) < least)
        if in_group[row] or not groups[row] or alike.sum() == 1:
            yield Outlier(row, float(usual[row]), bool(in_group[row]))


def far_by_factor(values: Array, factor: float, groups: Array | None = None) -> Iterator[Outlier]:
    """The same for positive values, which scatter by factors."""
    logarithms = np.log(np.where(values > 0, values, np.nan))
    for each in outliers(logarithms, np.log(factor), groups):
        yield Outlier(each.row, float(np.exp(each.usual)), each.in_group)


def _deviation(residuals: Array) -> float:
    """The standard deviation that the median residual implies. Of two, the smaller is taken."""
    return float(_DEVIATION_PER_MAD * np.quantile(np.abs(residuals), 0.5, method="lower"))


@dataclass(frozen=True)
class Facts:
    """What the checks need of a specimen beside its rows of the summary."""

    rows: int  # its hits or its events
    unstaged: int | None  # of those; None if it has neither stages nor a curve
    channels_chosen: bool  # by a filter
    clock: ClockOffset
    loads: bytes  # a digest of its curve's readings, if it has one


def shape_of_rise(curve: Table) -> Table:
    """The load against the ram's travel, or else time, each as a share of its way to the peak."""
    known = np.isfinite(curve[load_column(curve)])
    load = curve[load_column(curve)][known]
    along = curve[next((name for name in TRAVELS if name in curve), "time_s")][known]
    top = int(load.argmax())
    start = int(np.argmax(load >= load[: top + 1].min() + _RISE_FROM * np.ptp(load[: top + 1])))
    load, along = load[start : top + 1], np.maximum.accumulate(along[start : top + 1])
    if not (np.ptp(load) > 0 and np.ptp(along) > 0):
        return {}
    shares = np.linspace(0, 1, _SHAPE_POINTS)
    # The highest load so far leaves out the loops of unloading.
    reached = np.interp(along[0] + shares * np.ptp(along), along, np.maximum.accumulate(load))
    return {"travel_share": shares, "load_share": (reached - load[0]) / (load[-1] - load[0])}


def checks(
    summary: Summary,
    facts: Mapping[str, Facts],
    of_sensors: Iterable[Finding],
    left_out: Mapping[str, str],
) -> Table:
    """A row for each finding, by specimen. `left_out` has the reason for each absent specimen."""
    table = summary.specimens
    groups = as_text(table[summary.by]) if summary.by in summary.labels else None
    found = [
        *of_sensors,
        *_of_hit_counts(table, groups),
        *_of_stages(facts),
        *_of_clocks(facts),
        *_of_copies(facts),
        *_of_strength(table, groups),
        *_of_shapes(summary.shapes),
    ]
    if summary.channels:
        chosen = {name for name, each in facts.items() if each.channels_chosen}
        found += channel_findings(summary.channels, chosen)
    place = {name: row for row, name in enumerate(table["specimen"].tolist())}
    found.sort(key=lambda finding: place[finding[0]])
    found += [(name, LEFT_OUT, reason) for name, reason in left_out.items()]
    columns = ("specimen", "check", "finding")
    rows = table_of_rows(dict(zip(columns, each, strict=True)) for each in found)
    return rows or {name: np.empty(0, str) for name in columns}


def _peers(outlier: Outlier) -> str:
    return "its group's median" if outlier.in_group else "the study's median"


def _of_hit_counts(table: Table, groups: Array | None) -> Iterator[Finding]:
    names, hits, rates_hz = table["specimen"], table["hits"], numbers(table, "hit_rate_hz")
    told = set()
    for each in far_by_factor(np.maximum(hits, 1), _COUNT_FACTOR, groups):
        told.add(each.row)
        yield (
            names[each.row],
            "hit_count",
            f"It has {hits[each.row]:,.0f} hits, and {_peers(each)} is {each.usual:,.0f}. That is "
            f"{100 * hits[each.row] / hits.sum():.2g} % of the study's hits.",
        )
    for each in far_by_factor(rates_hz, _COUNT_FACTOR, groups):
        if each.row not in told:
            text = f"It has {rates_hz[each.row]:.3g} hits a second, and {_peers(each)} is "
            yield names[each.row], "hit_rate", f"{text}{each.usual:.3g}."


def _of_stages(facts: Mapping[str, Facts]) -> Iterator[Finding]:
    staged = sum(each.unstaged is not None for each in facts.values())
    for name, own in facts.items():
        if own.unstaged is None and 2 * staged >= len(facts):
            yield name, "no_stage", f"It has no load curve or stages, while {staged} others have."
        elif own.unstaged and own.unstaged > _MANY_UNSTAGED * own.rows:
            counts = f"{own.unstaged:,} of its {own.rows:,} hits"
            yield name, "no_stage", f"{counts} lie outside its stages. The clocks may differ."


def _of_clocks(facts: Mapping[str, Facts]) -> Iterator[Finding]:
    """A lab starts its two systems alike, which tests an offset that the data cannot."""
    clocks = {name: own.clock for name, own in facts.items()}
    offsets_s = np.array([each.offset_s for each in clocks.values()])
    usual_s = {each.row: each.usual for each in outliers(offsets_s, _OFFSET_APART_S)}
    for row, (name, clock) in enumerate(clocks.items()):
        if clock.doubt:
            yield name, "clock", f"{clock.doubt[0].upper()}{clock.doubt[1:].rstrip('.')}."
        elif row in usual_s and clock.source == "given" and np.isnan(clock.odds):
            text = f"Nothing confirms its given offset of {clock.offset_s:g} s, and the study's"
            yield name, "clock", f"{text} median is {usual_s[row]:.1f} s."


def _of_copies(facts: Mapping[str, Facts]) -> Iterator[Finding]:
    first: dict[bytes, str] = {}
    for name, own in facts.items():
        if own.loads and (other := first.setdefault(own.loads, name)) != name:
            yield name, "load_curve", f"Its load curve is that of {other}, reading for reading."


def _of_strength(table: Table, groups: Array | None) -> Iterator[Finding]:
    for alternatives in _OF_CURVE:
        known = (name for name in alternatives if np.isfinite(numbers(table, name)).any())
        if column := next(known, None):
            (words, unit, size), values = alternatives[column], table[column]
            for each in far_by_factor(values, _STRENGTH_FACTOR, groups):
                yield (
                    table["specimen"][each.row],
                    "load_curve",
                    f"Its {words} is {values[each.row] / size:,.4g} {unit}, and {_peers(each)} is "
                    f"{each.usual / size:,.4g} {unit}.",
                )


def _of_shapes(shapes: Table) -> Iterator[Finding]:
    """Specimens of several kinds have several shapes, so each is set against its nearest."""
    names = shapes.get("specimen", np.empty(0, str))[::_SHAPE_POINTS]
    if len(names) < FEWEST_PEERS:
        return
    loads = shapes["load_share"].reshape(len(names), _SHAPE_POINTS)
    nearest = np.array(
        [np.delete(np.abs(loads - own).max(axis=1), row).min() for row, own in enumerate(loads)]
    )
    usual = float(np.median(nearest))
    for row in np.flatnonzero(nearest > max(_SHAPE_APART, _SHAPE_FACTOR * usual)):
        yield (
            names[row],
            "load_curve",
            f"Its load rises in a way that no other does. Even the most similar curve differs by "
            f"{100 * nearest[row]:.0f} % of the rise, where {100 * usual:.0f} % is usual.",
        )


def channel_rows(hits: Table) -> Iterator[dict[str, float]]:
    """A row for each channel of one specimen's hits.

    `faint_db` is the amplitude that a tenth of the hits stay under. It lies just over the threshold
    whatever the specimen does. `missed_hits` is how many the channel would have had before its
    first hit or after its last, had it kept its share of the hits.
    """
    channels, time_s = numbers(hits, "channel"), numbers(hits, "time_s")
    for channel in np.unique(channels[np.isfinite(channels)]).tolist():
        is_own = channels == channel
        own = take(hits, is_own)
        first_s, last_s = _quantiles(numbers(own, "time_s"), 0, 1)
        others_s = time_s[~is_own]
        beside = np.count_nonzero((others_s >= first_s) & (others_s <= last_s))
        alone = max(np.count_nonzero(others_s < first_s), np.count_nonzero(others_s > last_s))
        faint_db, median_db, highest_db = _quantiles(numbers(own, "amplitude_db"), 0.1, 0.5, 1)
        yield {
            "channel": channel,
            "hits": row_count(own),
            "clipped_hits": _clipped_hits(own, highest_db),
            "missed_hits": round(int(alone) * row_count(own) / max(int(beside), row_count(own))),
            "first_s": first_s,
            "last_s": last_s,
            "faint_db": faint_db,
            "median_db": median_db,
            "highest_db": highest_db,
            "background_db": _quantiles(numbers(own, "background_db"), 0.5)[0],
        }


def _clipped_hits(hits: Table, highest_db: float) -> int:
    """A hit table may not mark them. They then pile up at its highest amplitude."""
    if np.isfinite(marks := numbers(hits, "clipped")).any():
        return int(np.nansum(marks))
    below_db = highest_db - numbers(hits, "amplitude_db")
    top, near = (np.count_nonzero(below_db <= span_db) for span_db in (0, _PILE_DB))
    piled = top >= _FEWEST_CLIPPED and 2 * top > near and near < len(below_db) / 2
    return int(top) if piled else 0


def _quantiles(values: Array, *shares: float) -> list[float]:
    known = values[np.isfinite(values)]
    return np.quantile(known, shares).tolist() if len(known) else [np.nan] * len(shares)


def channel_findings(table: Table, chosen: set[str]) -> Iterator[Finding]:
    """`table` has the rows of all specimens. Those in `chosen` were filtered by their channel."""
    names = list(dict.fromkeys(table["specimen"].tolist()))
    channels, having = np.unique(table["channel"], return_counts=True)
    usual_hits = float(np.median(table["hits"])) if len(names) >= FEWEST_PEERS else np.nan
    for name in names:
        own = take(table, table["specimen"] == name)
        lacking = ~np.isin(channels, own["channel"]) & (2 * having > len(names))
        # Another specimen may have had its sensors on other inputs.
        fewer = row_count(own) < np.count_nonzero(2 * having > len(names))
        if lacking.any() and fewer and name not in chosen:
            text = f"{_named(channels[lacking])}: no hit at all, though most specimens have some."
            yield name, "dead_channel", text
        yield from ((name, *each) for each in _of_activity(own, usual_hits))
        yield from ((name, *each) for each in _of_clipping(own))
        for text in amplitude_problems(np.fmax.reduce(own["highest_db"])):
            yield name, "gain", text
    yield from _of_levels(table)


def _of_activity(own: Table, usual_hits: float) -> Iterator[tuple[str, str]]:
    """Of two channels that differ, the odd one is that further from the study's `usual_hits`."""
    hits = own["hits"]
    for row in range(len(hits)) if len(hits) > 1 else ():
        others = float(np.median(np.delete(hits, row)))
        name = _named(own["channel"][[row]])
        text = f"{name} has {hits[row]:,} hits, where the others have about {others:,.0f}."
        distances = np.abs(np.log(np.array([hits[row], others]) / usual_hits))
        if len(hits) == 2 and distances[0] < distances[1]:
            continue
        if others >= max(_DEAD * hits[row], _FEWEST_MISSED):
            yield "dead_channel", text
        elif hits[row] >= max(_NOISY * others, others + _FEWEST_MISSED):
            yield "noisy_channel", text
        elif own["missed_hits"][row] >= _FEWEST_MISSED:
            yield (
                "dead_channel",
                f"{name} has hits only from {own['first_s'][row]:,.1f} to "
                f"{own['last_s'][row]:,.1f} s. At its usual share, it would have had about "
                f"{own['missed_hits'][row]:,} more.",
            )


def _of_clipping(own: Table) -> Iterator[tuple[str, str]]:
    often = own["clipped_hits"] >= np.maximum(_OFTEN_CLIPPED * own["hits"], _FEWEST_CLIPPED)
    for row in np.flatnonzero(often):
        counts = f"{own['clipped_hits'][row]:,} of its {own['hits'][row]:,} hits"
        yield "clipped_channel", f"{_named(own['channel'][[row]])} is clipped in {counts}."
    if (seldom := ~often & (own["clipped_hits"] > 0)).any():
        counts = f"{own['clipped_hits'][seldom].sum():,} of {own['hits'][seldom].sum():,} hits"
        yield "clipped_hits", f"{_named(own['channel'][seldom])}: {counts} are clipped."


def _of_levels(table: Table) -> Iterator[Finding]:
    """A wrong gain moves the faintest hits and the noise. A noisy channel moves only the noise."""
    enough = table["hits"] >= _FEWEST_FOR_LEVEL
    told: set[int] = set()
    for column, least_db in (("faint_db", _LEVEL_DB), ("background_db", _BACKGROUND_DB)):
        levels = np.where(enough, table[column], np.nan)
        found = [each for each in outliers(levels, least_db) if each.row not in told]
        told.update(each.row for each in found)
        for name in dict.fromkeys(table["specimen"][each.row] for each in found):
            rows = [each.row for each in found if table["specimen"][each.row] == name]
            level_db, usual_db = float(np.median(levels[rows])), found[0].usual
            is_noise = column == "background_db"
            what = "the noise before a hit is" if is_noise else "the faintest hits are"
            text = (
                f"{_named(table['channel'][rows])}: {what} at {level_db:.1f} dB, against "
                f"{usual_db:.1f} dB on most of the study's channels."
            )
            whole = len(rows) == np.count_nonzero(table["specimen"] == name)
            if is_noise and level_db > usual_db and not whole:
                yield str(name), "noisy_channel", text
            else:
                other = "the noise" if is_noise else "the threshold"
                yield str(name), "gain", f"{text} Either its gain is wrong, or {other} differs."


def _named(channels: Array) -> str:
    return f"Channel{'s' * (len(channels) > 1)} {listing(f'{each:g}' for each in channels)}"
