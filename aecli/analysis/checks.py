"""The specimens of a study that deserve a look. docs/study.md gives each rule.

A finding is no verdict: it says what differs, by how much, and from what.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from aecli.analysis.channels import Finding, channel_findings
from aecli.analysis.outliers import FEWEST_PEERS, Outlier, far_by_factor, outliers
from aecli.records.summary import LEFT_OUT, Summary
from aecli.records.tables import Array, Table, as_text, numbers, table_of_rows
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.loading import ClockOffset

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
        *_of_activity(table, groups),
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


def _of_activity(table: Table, groups: Array | None) -> Iterator[Finding]:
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
