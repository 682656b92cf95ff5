"""How one specimen's events divide into tensile, shear and compaction as its test goes on."""

import numpy as np
from matplotlib.artist import Artist

from aecli.analysis.activity import window_ends
from aecli.collection.hits import Collection
from aecli.records.location import MECHANISMS
from aecli.report.axes import add_legend, axis_label, in_axis_units
from aecli.report.narrowing import subject
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.specimens import Abscissa, read_one_specimen, shared_load
from aecli.report.style import INK, class_colours, new_figure, styled
from aecli.settings.plot import PlotSettings

_FEWEST_EVENTS = 20


@styled()
def draw_mechanisms(hits: Collection, settings: PlotSettings) -> Picture:
    """Running totals, and shares among the latest events: of k so far the last 5√k, at least 20."""
    specimen = read_one_specimen(hits, settings, ())
    coded = hits.coded("mechanism").take(specimen.rows[specimen.events["row"]])
    known = np.isin(coded.names, MECHANISMS)[coded.codes]
    if not known.any():
        raise NothingToDraw("has no event with a mechanism", "Locate picks that have first motions")
    mechanism, time_s = coded.take(known).text(), specimen.events["time_s"][known]
    ends = window_ends(len(time_s), fewest=1)
    sizes = np.maximum(_FEWEST_EVENTS, 5 * np.sqrt(ends)).astype(int)
    full = ends >= sizes
    abscissa, load = Abscissa([specimen], settings), shared_load([specimen])
    numbers = {"time_s": time_s[ends - 1], "events_in_window": np.where(full, sizes, np.nan)}
    numbers[abscissa.column] = abscissa.values(specimen, numbers["time_s"])
    x, colours = abscissa.at(specimen, numbers["time_s"]), class_colours(MECHANISMS)

    figure = new_figure(4.2 if load else 3.1)
    *_, totals, shares = all_axes = figure.subplots(3 if load else 2, sharex=True)
    if load and (curve := abscissa.curve(specimen)):
        all_axes[0].plot(*(in_axis_units(n, curve[n]) for n in (abscissa.column, load)), color=INK)
        all_axes[0].set_ylabel(axis_label(load))
        all_axes[0].update_datalim([(0, 0)], updatex=False)
    lines: dict[str, Artist] = {}
    for name, colour in colours.items():
        so_far = np.append(0, np.cumsum(mechanism == name))
        share = np.where(full, (so_far[ends] - so_far[np.maximum(ends - sizes, 0)]) / sizes, np.nan)
        numbers |= {f"cumulative_{name}": so_far[ends], f"{name}_share_of_window": share}
        (lines[f"{name} events"],) = totals.plot(
            x, so_far[ends], color=colour, drawstyle="steps-post"
        )
        shares.plot(x, 100 * share, color=colour, drawstyle="steps-post", linewidth=0.9)
    totals.set(ylabel="Cumulative\nevents", ylim=(0, None))
    shares.set(ylabel="Share of the\nlatest events (%)", ylim=(0, 100), xlabel=abscissa.label)
    for axes in all_axes:
        axes.margins(x=0.01)
    add_legend(figure, lines | abscissa.shade(all_axes, specimen))
    figure.align_ylabels()
    return Picture(figure, numbers, subject([specimen.name], settings))
