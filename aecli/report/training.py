"""Figures of a model's training: its learning curves or tuning, its split and its layers."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aecli.collection.hits import Collection
from aecli.errors import AecliError, UsageError, concerning
from aecli.records.learning import SCORE_NAMES, Fitted, Model, Selection, headline_in, spelt
from aecli.records.tables import Table, row_count, table_of_rows, take
from aecli.report.axes import (
    add_legend,
    draw_matrix,
    name_columns,
    name_rows,
    table_figure,
    tick_whole_numbers,
    time_or_number,
)
from aecli.report.layout import COLUMN_WIDTH_IN, one_panel, panels
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import measured
from aecli.report.style import BLUE, GREY, INK, ORANGE
from aecli.report.subset import Subset
from aecli.settings.plot import PlotSettings

# A layer's name, operation, output for one hit (in a CNN, steps × channels) and parameters.
_Layer = tuple[str, str, str, int]


def draw_curves(curves: Table) -> Picture:
    """A network's learning curves, an SVM's tuning grid, or any other table as text."""
    if not row_count(curves):
        raise NothingToDraw("holds no learning curves, since nothing was tuned")
    scores = [next(iter(names)) for names in SCORE_NAMES.values()]
    if any({"epoch", "train_loss", f"validation_{score}"} <= curves.keys() for score in scores):
        return Picture(_epochs(curves), curves)
    if any(curves.keys() == {"c", "gamma", score} for score in scores):
        return Picture(_grid(curves), curves)
    return Picture(table_figure(curves), curves)


def _epochs(curves: Table) -> Figure:
    known, (score, words) = measured(curves), headline_in(curves, "validation_")
    figure, all_axes = panels(2 if score in known else 1, 2, 2.0)
    epochs, marker = curves["epoch"], "o" if row_count(curves) <= 15 else ""
    for name, column, colour, dashes in (
        ("training", "train_loss", GREY, "--"),
        ("validation", "validation_loss", INK, "-"),
    ):
        if column in known:
            all_axes[0].plot(epochs, curves[column], marker + dashes, c=colour, label=name)
    all_axes[0].set_ylabel("Loss")
    if score in known:
        all_axes[1].plot(epochs, curves[score], marker + "-", color=INK)
        all_axes[1].set_ylabel(f"{words.capitalize()} in validation")
    for axes in all_axes:
        axes.set_xlabel("Epoch")
        tick_whole_numbers(axes.xaxis)
        axes.grid(axis="y")
    add_legend(figure)
    return figure


def _grid(curves: Table) -> Figure:
    costs, rows = np.unique(curves["c"], return_inverse=True)
    gammas, columns = np.unique(curves["gamma"], return_inverse=True)
    scores, (score, words) = np.full((len(costs), len(gammas)), np.nan), headline_in(curves)
    scores[rows, columns] = curves[score]
    figure, axes = one_panel(2.5, COLUMN_WIDTH_IN)
    label, names = f"{words.capitalize()} in training folds", [f"{cost:.4g}" for cost in costs]
    draw_matrix(axes, scores, label, names, lambda *at: spelt(score, scores[at]))
    name_columns(axes, [f"{gamma:.2g}" for gamma in gammas], room=42)
    axes.set(xlabel="Kernel coefficient γ", ylabel="Penalty C")
    return figure


def draw_split(record: Model | Selection, settings: PlotSettings) -> Picture:
    """Which of one specimen's hits train and which are held out, by class over its test."""
    if not settings.hits:
        raise UsageError("this figure needs the hits", "Give a specimen's file as --hits FILE")
    with concerning(settings.hits):
        hits, split = Subset(Collection(settings.hits), settings).first_specimen()[1], record.split
        classes = hits.colours(settings.by or (record.target if record.classes else ""))
        table, colours = hits.table("hit_id", "time_s"), {"training": BLUE, "held out": ORANGE}
        sides = [np.isin(table["hit_id"], ids) for ids in (split.train_ids, split.test_ids)]
        table |= {"side": np.select(sides, list(colours), ""), "class": classes.names()}
        if not (used := (table["side"] != "") & (classes.codes >= 0)).any():
            raise AecliError("holds none of the hits that were split", "Give a file of the study")
    used &= np.isin(np.arange(len(hits)), drawn_rows(len(hits)))
    figure, axes = one_panel(1.3 + 0.35 * len(classes.colours))
    when = time_or_number(axes, table)
    for (side, colour), shift in zip(colours.items(), (-0.17, 0.17), strict=True):
        own = used & (table["side"] == side)
        heights = classes.codes[own] + shift
        axes.plot(when[own], heights, "|", c=colour, ms=7, mew=0.5, rasterized=True)
    name_rows(axes, list(classes.colours))
    axes.set_ylabel(classes.title.capitalize())
    add_legend(figure, colours)
    return Picture(figure, take(table, used), f"{hits.subject()}, {split.method} split")


def draw_layers(model: Model) -> Picture:
    """A table of the layers of one of a model's networks."""
    if model.kind not in ("mlp", "cnn"):
        raise NothingToDraw("is not a neural network, so it has no layers")
    layers = (_mlp_layers if model.kind == "mlp" else _cnn_layers)(model.fitted)
    names = ("layer", "operation", "output", "parameters")
    table = table_of_rows(dict(zip(names, layer, strict=True)) for layer in layers)
    whose = f"{model.kind.upper()} of {table['parameters'].sum():,} parameters"
    return Picture(table_figure(table), table, whose)


def _mlp_layers(fitted: Fitted) -> list[_Layer]:
    widths = fitted.config["widths"]
    layers = [("input", "scaled features", str(widths[0]), 0)]
    for number, (inputs, width) in enumerate(pairwise(widths), 1):
        layers.append((f"hidden {number}", "linear, relu", str(width), (inputs + 1) * width))
    return [*layers[:-1], ("output", "linear", *layers[-1][2:])]


def _cnn_layers(fitted: Fitted) -> list[_Layer]:
    """The sizes are found by passing one window through the network."""
    import torch

    from aecli.learning.models.neural.cnn import rebuild
    from aecli.learning.models.neural.inputs import FrontEnd

    def add(name: str, operation: str, size: Sequence[int], module: Any = None) -> None:
        count = sum(each.numel() for each in module.parameters()) if module else 0
        layers.append((name, operation, " × ".join(map(str, size)), count))

    def add_block(name: str, block: Any, _: object, output: torch.Tensor) -> None:
        words = f"kernel {block.weight.shape[2]}, stride {block.shape.stride}, {layout.activation}"
        words += f", attention {layout.attention}, pool {block.shape.pool}"
        add(name, words, output.shape[:2], block)

    config, (network, *_) = rebuild(fitted)
    layout, layers = config.architecture, list[_Layer]()
    window = np.sin(np.arange(config.window.samples, dtype=np.float32))[None]
    x = torch.from_numpy(FrontEnd(config, fitted.arrays)(window))
    add("input", f"{config.scaling} scaling" + ", filter banks" * layout.filter_bank, x.shape[1:])
    for number, branch in enumerate(network.branches, 1):
        for place, block in enumerate(branch.children(), 1):
            block.register_forward_hook(partial(add_block, f"branch {number}, block {place}"))
    with torch.no_grad():
        steps, _, channels = network.middle(x).shape
    add("joined", "the branches side by side", (steps, channels))
    if network.lstm:
        add("LSTM", "bidirectional", (steps, network.output.in_features), network.lstm)
    add("pooled", "mean over time", [network.output.in_features])
    add("output", "linear", [config.classes], network.output)
    return layers
