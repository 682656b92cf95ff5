"""One specimen's test against time: the overview and the b-value."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from aecli import limits
from aecli.analysis import b_value
from aecli.analysis.activity import activity, round_step
from aecli.analysis.catalogue import COLUMNS, catalogue
from aecli.records.tables import Array, Table
from aecli.report.axes import (
    add_legend,
    axis_label,
    in_axis_units,
    label_logarithmic,
    power_of_ten,
    quantity,
    shade_stages,
)
from aecli.report.hit_set import read_hits
from aecli.report.picture import Picture, stacked
from aecli.report.style import GREY, INK, new_figure, styled
from aecli.settings.plot import PlotSettings
from aecli.units import split_unit

_ENERGIES = ("absolute_energy_aj", "energy_v2s", "marse_vs", "signal_strength_vs", "counts")
_BINS, _MOST_BINS = 250, 20_000
_FINE_BINS = 4000  # for the cumulative curve, so that a burst stands at its own time


@styled()
def draw_overview(paths: Sequence[Path], settings: PlotSettings) -> Picture:
    """Load, hit rate and cumulative energy, with the stages shaded."""
    hits = read_hits(paths, settings, _ENERGIES).one_test()
    time_s, load = hits.table["time_s"], hits.load_curve()
    energy = next(filter(hits.measured, _ENERGIES), "hits")
    times = np.concatenate([time_s, load.get("time_s", [])])
    span_s = max(float(np.nanmax(times) - np.nanmin(times)), 1e-3)
    bin_s = settings.bin_s or round_step(span_s / min(_BINS, 20 + len(time_s)))
    limits.check(int(span_s / bin_s), _MOST_BINS, "bins", "Give a longer --bin-s")
    released = hits.table.get(energy, np.ones(len(time_s)))
    bins = activity(time_s, released, bin_s)

    figure = new_figure(4.3 if load else 3.2)
    *_, rate_axes, energy_axes = all_axes = figure.subplots(3 if load else 2, sharex=True)
    for name in load.keys() - {"time_s"}:
        all_axes[0].plot(load["time_s"], in_axis_units(name, load[name]), color=INK)
        all_axes[0].set_ylabel(axis_label(name))
    rate_axes.stairs(bins["hit_rate_hz"], _edges(bins), fill=True, color="#555555")
    rate_axes.set_ylabel(f"Hit rate (1/s)\nin bins of {bin_s:g} s")
    _draw_cumulative(energy_axes, activity(time_s, released, span_s / _FINE_BINS), energy)
    energy_axes.set_xlabel("Time (s)")
    for axes in all_axes:
        axes.margins(x=0.01)
    add_legend(figure, shade_stages(all_axes, hits.own_stages(), hits.stage_colours()))
    figure.align_ylabels()
    bins[f"cumulative_{energy}"] = bins.pop("cumulative")
    return Picture(
        figure, stacked("series", {"activity": bins, "load": load}) if load else bins, hits.subject
    )


def _edges(bins: Table) -> Array:
    return np.append(bins["start_s"], bins["end_s"][-1])


def _draw_cumulative(axes: Axes, bins: Table, column: str) -> None:
    """Large and small totals get a power of ten in the label, not above the axis."""
    total = bins["cumulative"]
    exponent = int(np.floor(np.log10(total[-1]))) if total[-1] > 0 else 0
    exponent = 0 if -1 <= exponent <= 3 else exponent
    axes.plot(_edges(bins), np.append(0, total) / 10.0**exponent, color=INK)
    unit = f"{power_of_ten(exponent) if exponent else ''} {split_unit(column)[1]}".strip()
    name = "energy" if column == _ENERGIES[0] else quantity(column)
    axes.set_ylabel(f"Cumulative\n{name.lower()}" + (f" ({unit})" if unit else ""))
    axes.set_ylim(bottom=0)


@styled()
def draw_b_value(paths: Sequence[Path], settings: PlotSettings) -> Picture:
    """The amplitude distribution with its fitted law, and the b-value in sliding windows."""
    hits = read_hits(paths, settings, COLUMNS).one_test()
    hits.require("amplitude_db")
    events = catalogue(hits.table)
    law = b_value.fit_law(events, settings.completeness_db)
    counts = b_value.histogram(events["amplitude_db"], law.step_db)
    windows = b_value.trailing_b(events, settings.completeness_db, settings.window_hits)

    figure = new_figure(2.7)
    law_axes, axes = figure.subplots(1, 2, width_ratios=(2, 3))
    _draw_law(law_axes, counts, law)
    time_s, b, error = windows["time_s"], windows["b"], windows["error"]
    (line,) = axes.plot(time_s, b, "-" if len(b) > 10 else "o-", color=INK)
    band = axes.fill_between(time_s, b - error, b + error, color=INK, alpha=0.2, linewidth=0)
    entries: dict[str, Artist] = {
        f"b in windows of {windows['events'][0]:,} hits": line,
        "standard error": band,
        "b of all hits": axes.axhline(law.b, color=INK, linestyle="--", linewidth=0.7),
    }
    axes.update_datalim([(windows["start_s"][0], law.b), (windows["end_s"][-1], law.b)])
    axes.margins(x=0.01)
    axes.set(xlabel="Time (s)", ylabel="b-value")
    add_legend(figure, entries | shade_stages([axes], hits.own_stages(), hits.stage_colours()))
    fit = {name: np.array([value]) for name, value in vars(law).items()}
    return Picture(
        figure,
        stacked("series", {"window": windows, "all": fit, "histogram": counts}),
        hits.subject,
    )


def _draw_law(axes: Axes, counts: Table, law: b_value.Law) -> None:
    level_db = counts["amplitude_db"]
    axes.plot(level_db, counts["events_at_or_above"], "o", color=INK, ms=2.5, label="at or above")
    axes.plot(
        level_db, counts["events"], "^", color=GREY, ms=2.5, mfc="none", mew=0.6, label="in bin"
    )
    ends_db = np.array([law.completeness_db, level_db[-1]])
    expected = law.events * 10 ** (-law.b * (ends_db - ends_db[0]) / b_value.DB_PER_MAGNITUDE)
    axes.plot(ends_db, expected, color=INK, lw=0.8, label=f"b = {law.b:.2f} ± {law.error:.2f}")
    complete = f"Mc at {law.completeness_db:.1f} dB"
    axes.axvline(law.completeness_db, color=GREY, linestyle=":", linewidth=0.8, label=complete)
    most = counts["events_at_or_above"][0]
    axes.set(yscale="log", ylim=(0.7, 1.5 * most), xlabel=axis_label("amplitude_db"), ylabel="Hits")
    label_logarithmic(axes.yaxis)
    axes.legend(loc="upper right", borderaxespad=0, labelspacing=0.25)
