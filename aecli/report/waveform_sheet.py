"""A sheet of waveforms, taken at even steps through the hits of each class."""

import numpy as np

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.records.tables import Array, row_count, stacked
from aecli.report.axes import add_legend, panels, panels_per_row, set_title, swatches
from aecli.report.narrowing import classify, narrowed, subject_at
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.style import PAGE_WIDTH_IN, styled
from aecli.settings.plot import PlotSettings

_RUNS = 1500  # several to a dot of a printed panel


def _shared_out(count: int, members: list[Array]) -> list[Array]:
    """`count` rows, as evenly among the classes as their sizes allow, and evenly within each."""
    turns = sorted(
        (n, place) for place, rows in enumerate(members) for n in range(len(rows[:count]))
    )
    shares = np.bincount([place for _, place in turns[:count]], minlength=len(members))
    return [
        rows[((np.arange(share) + 0.5) * len(rows) / max(share, 1)).astype(int)]
        for rows, share in zip(members, shares, strict=True)
    ]


@styled()
def draw_waveforms(hits: Collection, settings: PlotSettings) -> Picture:
    """Each waveform has its own vertical scale. Its time counts from the hit's trigger."""
    wanted = np.arange(len(hits))[narrowed(hits, settings)]
    if not len(wanted := wanted[hits.has_waveform[wanted]]):
        raise NothingToDraw("holds no waveforms of these hits", "Choose another --kind")
    classes = classify(hits, wanted, settings)
    picked = _shared_out(settings.count, [wanted[rows] for rows in classes.members().values()])
    chosen = {row: name for name, rows in zip(classes.colours, picked, strict=True) for row in rows}
    table, specimens = hits.table(["time_s", "channel", "clipped"]), hits.coded("specimen")

    per_row = panels_per_row(len(chosen))
    figure, all_axes = panels(len(chosen), per_row, 1.15 if len(chosen) > per_row else 1.5)
    numbers = {}
    for axes, (row, name) in zip(all_axes, chosen.items(), strict=True):
        (stored,) = hits.waveforms(np.array([row]))
        line = thinned(stored.volts(0), stored.sample_rate_hz[0], _RUNS)
        line["record_time_s"] -= stored.pretrigger[0] / stored.sample_rate_hz[0]
        microseconds, millivolts = 1e6 * line["record_time_s"], 1e3 * line["signal_v"]
        axes.plot(microseconds, millivolts, color=classes.colours[name], linewidth=0.4)
        axes.margins(x=0)
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
        specimen, time_s = specimens.names[specimens.codes[row]], table["time_s"][row]
        words = [f"Hit {row + 1}" if len(hits.paths) == 1 else specimen]
        words += [f"ch. {table['channel'][row]}"] + [f"{time_s:.5g} s"] * int(np.isfinite(time_s))
        words += ["clipped"] * bool("clipped" in table and table["clipped"][row] == 1)
        set_title(axes, ", ".join(words), PAGE_WIDTH_IN / per_row - 0.25, 7)
        facts = {"class": name, "specimen": specimen, "channel": table["channel"][row]}
        facts["time_s"] = time_s
        numbers[str(row + 1)] = {k: np.full(row_count(line), v) for k, v in facts.items()} | line
    for place, axes in enumerate(all_axes):
        axes.set_xlabel("Time (µs)" * (place + per_row >= len(all_axes)))
        axes.set_ylabel("Signal (mV)" * (place % per_row == 0))
    figure.align_ylabels()
    if classes.title:
        drawn = {name: classes.colours[name] for name in chosen.values()}
        add_legend(figure, swatches(drawn), classes.title)
    return Picture(figure, stacked("hit", numbers), subject_at(hits, wanted, settings, classes))
