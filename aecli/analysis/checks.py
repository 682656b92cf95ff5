"""The specimens and channels of a study that deserve a look. docs/study.md gives each rule.

A finding does not say that a specimen is wrong. It says what differs, by how much, and from what.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from aecli.analysis.health import amplitude_problems
from aecli.errors import listing
from aecli.records.summary import LEFT_OUT, Summary
from aecli.records.tables import (
    Array,
    Table,
    as_text,
    numbers,
    row_count,
    stacked,
    take,
)
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.loading import Loading

Finding = tuple[str, str, str]  # the specimen, the check, and whole sentences

_FEWEST_PEERS = 3  # of two values that differ, either could be the outlier
_DEVIATIONS = 3.5  # the limit for a robust z-score, after Iglewicz and Hoaglin (1993)
_DEVIATION_PER_MAD = 1.4826

_COUNT_FACTOR, _STRENGTH_FACTOR = 3.0, 1.75  # the least factors from the median to be reported
_MANY_UNSTAGED = 0.25  # of the hits
_OFFSET_APART_S = 2.0
_SHAPE_POINTS = 41
_RISE_FROM = 0.1  # a curve is compared from this share of its rise on, to skip the seating
_SHAPE_APART = 0.1  # an odd curve differs from its nearest by this share of the rise,
_SHAPE_FACTOR = 4  # and by this many times what is usual

_DEAD, _NOISY = 10, 5  # such a channel has this many times fewer, or more, hits than the others
_FEWEST_MISSED = 40  # a channel is reported only if it lacks at least this many expected hits
_FEWEST_FOR_LEVEL = 10  # hits
_LEVEL_DB = 4.5  # less than 6 dB, which is the smallest usual mistake in a gain
_BACKGROUND_DB = 9.0
_OFTEN_CLIPPED, _FEWEST_CLIPPED = 0.05, 5  # a share and a number of a channel's hits
_PILE_DB = 5.0  # hits at the highest amplitude must be the majority of those this near to it

# In each set, the first column that has values is compared. Each has a name, a unit and that unit's
# size in SI units.
_OF_CURVE = (
    {"peak_stress_pa": ("peak stress", "MPa", 1e6), "peak_load_n": ("peak load", "kN", 1e3)},
    {"modulus_pa": ("modulus", "GPa", 1e9), "stiffness_n_per_m": ("stiffness", "kN/mm", 1e6)},
)


@dataclass(frozen=True)
class Outlier:
    row: int
    usual: float  # the median of its peers
    in_group: bool  # its peers are its group, and not the whole study


def outliers(values: Array, least: float, groups: Array | None = None) -> Iterator[Outlier]:
    """The values that are at least `least`, and 3.5 robust deviations, from their group's median.

    The deviation is pooled over the groups, as one group is too small to show it. If a group
    is too small for a median, a value must differ both from the overall median and from its group.
    """
    known = np.isfinite(values)
    if known.sum() < _FEWEST_PEERS:
        return
    groups = np.full(len(values), "") if groups is None else groups
    in_group, usual = np.zeros(len(values), bool), np.full(len(values), np.median(values[known]))
    overall = _deviation((values - usual)[known])
    residuals = []
    for name in set(groups[known].tolist()) - {""}:
        if (members := known & (groups == name)).sum() >= _FEWEST_PEERS:
            in_group[members], usual[members] = True, np.median(values[members])
            own = np.sort(np.abs(values - usual)[members])
            residuals += own[len(own) % 2 :].tolist()  # without the 0 of the median itself
    within = _deviation(np.array(residuals)) if residuals else overall
    far = np.abs(values - usual) > np.maximum(
        least, _DEVIATIONS * np.where(in_group, within, overall)
    )
    for row in np.flatnonzero(far).tolist():
        alike = (groups == groups[row]) & (np.abs(values - values[row]) < least)
        if in_group[row] or not groups[row] or alike.sum() == 1:
            yield Outlier(row, float(usual[row]), bool(in_group[row]))


def far_by_factor(values: Array, factor: float, groups: Array | None = None) -> Iterator[Outlier]:
    """As `outliers`, but on the logarithms of the values, so that the limit is a factor."""
    logarithms = np.log(np.where(values > 0, values, np.nan))
    for each in outliers(logarithms, np.log(factor), groups):
        yield Outlier(each.row, float(np.exp(each.usual)), each.in_group)


def _deviation(residuals: Array) -> float:
    """The standard deviation that the median residual implies. The lower median is taken."""
    return float(_DEVIATION_PER_MAD * np.quantile(np.abs(residuals), 0.5, method="lower"))


@dataclass
class SpecimenFacts:
    """What the checks need of a specimen beside its rows of the summary."""

    rows: int  # the number of its hits or its events
    unstaged: int | None  # how many of those lack a stage; None if it has no stages and no curve
    channels: Table  # from `channel_rows`
    channels_chosen: bool  # a filter has dropped some channels
    of_sensors: list[tuple[str, str]]  # from `Geometry.sensor_findings`
    loading: Loading | None


def _shape_of_rise(curve: Table) -> Table:
    """The load against the ram's travel or else time. Both are scaled to reach 1 at the peak."""
    known = np.isfinite(curve[load_column(curve)])
    load = curve[load_column(curve)][known]
    along = curve[next((name for name in TRAVELS if name in curve), "time_s")][known]
    top = int(load.argmax())
    start = int(np.argmax(load >= load[: top + 1].min() + _RISE_FROM * np.ptp(load[: top + 1])))
    load, along = load[start : top + 1], np.maximum.accumulate(along[start : top + 1])
    if not (np.ptp(load) > 0 and np.ptp(along) > 0):
        return {}
    shares = np.linspace(0, 1, _SHAPE_POINTS)
    # Using the highest load so far removes the unloading loops.
    reached = np.interp(along[0] + shares * np.ptp(along), along, np.maximum.accumulate(load))
    return {"travel_share": shares, "load_share": (reached - load[0]) / (load[-1] - load[0])}


def with_checks(
    summary: Summary, facts: Mapping[str, SpecimenFacts], left_out: Mapping[str, str]
) -> Summary:
    """`summary` with a row of `checks` for each finding. `left_out` says why some are absent."""
    table = summary.specimens
    groups = as_text(table[summary.by]) if summary.by in summary.labels else None
    loadings = {name: own.loading for name, own in facts.items() if own.loading}
    rises = {name: rise for name, own in loadings.items() if (rise := _shape_of_rise(own.curve))}
    channels = stacked("specimen", {n: own.channels for n, own in facts.items() if own.channels})
    found = [
        *((name, *finding) for name, own in facts.items() for finding in own.of_sensors),
        *_of_hit_counts(table, groups),
        *_of_stages(facts),
        *_of_clocks(loadings),
        *_of_copies(loadings),
        *_of_strength(table, groups),
        *_of_shapes(rises),
        *(_of_channels(channels, facts) if channels else ()),
    ]
    order = {name: row for row, name in enumerate(facts)}
    found.sort(key=lambda finding: order[finding[0]])
    found += [(name, LEFT_OUT, reason) for name, reason in left_out.items()]
    checks = {
        column: np.array([each[at] for each in found], str)
        for at, column in enumerate(("specimen", "check", "finding"))
    }
    return replace(summary, checks=checks, channels=channels, shapes=stacked("specimen", rises))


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
            text = f"It has {rates_hz[each.row]:.3g} hits per second, and {_peers(each)} is "
            yield names[each.row], "hit_rate", f"{text}{each.usual:.3g}."


def _of_stages(facts: Mapping[str, SpecimenFacts]) -> Iterator[Finding]:
    staged = sum(each.unstaged is not None for each in facts.values())
    for name, own in facts.items():
        if own.unstaged is None and 2 * staged >= len(facts):
            yield name, "no_stage", f"It has no load curve or stages, while {staged} others have."
        elif own.unstaged and own.unstaged > _MANY_UNSTAGED * own.rows:
            counts = f"{own.unstaged:,} of its {own.rows:,} hits"
            yield name, "no_stage", f"{counts} lie outside its stages. The clocks may differ."


def _of_clocks(loadings: Mapping[str, Loading]) -> Iterator[Finding]:
    """A lab starts its two systems in much the same way each time, so its offsets should agree."""
    clocks = {name: own.clock for name, own in loadings.items()}
    offsets_s = np.array([each.offset_s for each in clocks.values()])
    usual_s = {each.row: each.usual for each in outliers(offsets_s, _OFFSET_APART_S)}
    for row, (name, clock) in enumerate(clocks.items()):
        if clock.doubt:
            yield name, "clock", f"{clock.doubt[0].upper()}{clock.doubt[1:].rstrip('.')}."
        elif row in usual_s and clock.source == "given" and np.isnan(clock.odds):
            text = f"Its given offset of {clock.offset_s:g} s is not confirmed by the data, and"
            yield name, "clock", f"{text} the study's median is {usual_s[row]:.1f} s."


def _of_copies(loadings: Mapping[str, Loading]) -> Iterator[Finding]:
    """All specimens that share a curve are named, since any of them may have the wrong file."""
    sharing: dict[bytes, list[str]] = {}
    for name, own in loadings.items():
        digest = hashlib.sha256(own.curve[load_column(own.curve)].tobytes()).digest()
        sharing.setdefault(digest, []).append(name)
    for names in sharing.values():
        for name in names:
            if others := listing((other for other in names if other != name), 3):
                yield name, "load_curve", f"Its load curve is identical to that of {others}."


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


def _of_shapes(rises: Mapping[str, Table]) -> Iterator[Finding]:
    """A study may have several kinds of curve, so each is compared with the most similar one."""
    if len(names := list(rises)) < _FEWEST_PEERS:
        return
    loads = np.array([each["load_share"] for each in rises.values()])
    nearest = np.array(
        [np.delete(np.abs(loads - own).max(axis=1), row).min() for row, own in enumerate(loads)]
    )
    usual = float(np.median(nearest))
    for row in np.flatnonzero(nearest > max(_SHAPE_APART, _SHAPE_FACTOR * usual)):
        yield (
            names[row],
            "load_curve",
            f"Its load curve has a shape unlike all others. Even the most similar curve differs by "
            f"{100 * nearest[row]:.0f} % of the rise, where {100 * usual:.0f} % is usual.",
        )


def channel_rows(hits: Table) -> Iterator[dict[str, float]]:
    """A row for each channel of one specimen's hits.

    `faint_db` is the amplitude that a tenth of the hits stay under. It lies just over the threshold
    in any test. `missed_hits` is how many the channel would have had before its
    first hit or after its last, had it kept its share of the hits.
    """
    used = ("channel", "time_s", "amplitude_db", "clipped", "background_db")
    hits = {name: hits[name] for name in used if name in hits}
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
    """The hits that are marked as clipped or, with no marks, piled up at the highest amplitude."""
    if np.isfinite(marks := numbers(hits, "clipped")).any():
        return int(np.nansum(marks))
    below_db = highest_db - numbers(hits, "amplitude_db")
    top, near = (np.count_nonzero(below_db <= span_db) for span_db in (0, _PILE_DB))
    piled = top >= _FEWEST_CLIPPED and 2 * top > near and near < len(below_db) / 2
    return int(top) if piled else 0


def _quantiles(values: Array, *shares: float) -> list[float]:
    known = values[np.isfinite(values)]
    return np.quantile(known, shares).tolist() if len(known) else [np.nan] * len(shares)


def _of_channels(table: Table, facts: Mapping[str, SpecimenFacts]) -> Iterator[Finding]:
    """`table` has the `channel_rows` of all specimens."""
    names = list(dict.fromkeys(table["specimen"].tolist()))
    channels, having = np.unique(table["channel"], return_counts=True)
    usual_hits = float(np.median(table["hits"])) if len(names) >= _FEWEST_PEERS else np.nan
    for name in names:
        own = take(table, table["specimen"] == name)
        lacking = ~np.isin(channels, own["channel"]) & (2 * having > len(names))
        # A specimen with the usual number of channels may just have used other inputs.
        fewer = row_count(own) < np.count_nonzero(2 * having > len(names))
        if lacking.any() and fewer and not facts[name].channels_chosen:
            text = f"{_named(channels[lacking])}: no hit at all, though most specimens have some."
            yield name, "dead_channel", text
        yield from ((name, *each) for each in _of_activity(own, usual_hits))
        yield from ((name, *each) for each in _of_clipping(own))
        for text in amplitude_problems(np.fmax.reduce(own["highest_db"])):
            yield name, "gain", text
    yield from _of_levels(table)


def _of_activity(own: Table, usual_hits: float) -> Iterator[tuple[str, str]]:
    """Dead and noisy channels. Of only two, the one further from `usual_hits` is reported."""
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
