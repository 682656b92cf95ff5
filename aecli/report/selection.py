"""Why each feature stayed or went."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from aecli.records.learning import Choice
from aecli.report.axes import add_legend, name_rows, quantity, swatches
from aecli.report.picture import Picture
from aecli.report.style import INK, PALE, class_colours, new_figure, styled

_LABELS = {"r": "Close neighbours r", "e": "Clustering error E", "beta": "Sensitivity β"}


@styled()
def draw_choice(choice: Choice, classes: Sequence[str]) -> Picture:
    """Each candidate's class means, and its figures against their limits."""
    table = choice.figures
    names, kept = list(table["feature"]), table["kept"].astype(bool)
    places = np.arange(len(names))
    figure = new_figure(1.2 + 0.16 * len(names))
    means, *others = figure.subplots(1, 1 + len(choice.limits), sharey=True, squeeze=False)[0]
    entries: dict[str, Artist] = {}
    for (name, colour), column in zip(
        class_colours(classes).items(), choice.class_means.T, strict=True
    ):
        (entries[name],) = means.plot(column, places, "o", color=colour, clip_on=False)
    means.set(xlim=(0, 1), xlabel="Class mean, scaled to 0–1")
    for axes, (column, limit) in zip(others, choice.limits.items(), strict=True):
        axes.barh(places, table[column], 0.7, color=np.where(kept, INK, PALE))
        axes.axvline(limit, color=INK, linestyle="--")
        axes.set_xlabel(_LABELS.get(column, column))
    name_rows(means, [quantity(name) for name in names])
    entries |= swatches({"kept": INK, "dropped": PALE})
    entries["limit"] = Line2D([], [], color=INK, linestyle="--")
    add_legend(figure, entries)
    return Picture(figure, table)
