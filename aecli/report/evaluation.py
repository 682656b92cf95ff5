"""Figures of evaluated models, for the report and for `plot` alike."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aecli.errors import listing
from aecli.learning.targets import in_ranges
from aecli.records.learning import ALARM_PREFIXES, BASELINE_NAMES, MISSED, Evaluation, spelt
from aecli.records.tables import Table, concatenate, row_count, stacked, table_of_rows, take
from aecli.report.answer import baselines_of, by_test
from aecli.report.axes import add_legend, draw_matrix, name_columns, name_rows, swatches
from aecli.report.features import draw_boxes_of
from aecli.report.layout import (
    COLUMN_WIDTH_IN,
    PAGE_WIDTH_IN,
    is_narrow,
    new_figure,
    panels,
    panels_per_row,
    set_title,
)
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.predictions import draw_course, draw_errors, target_label
from aecli.report.quantities import quantity
from aecli.report.selection import draw_choice
from aecli.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    class_colours,
    label_title,
    shown,
    styled,
)
from aecli.report.subset import Classes
from aecli.report.training import draw_curves

_MOST_NAMED_SPECIMENS = 60
_MOST_GROUPS = 15
_WINDOW = "#e9eff4"
_COLOURS = (INK, *PALETTE)
_MARKS = ("o-", "s--", "^-.", "D:", "v-")


def _key(marker: str, colour: str = INK, fill: str | None = None) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, markerfacecolor=fill, linestyle="")


@styled()
def draw_scores(evaluations: Sequence[Evaluation]) -> Picture:
    """The models' headline scores above the baselines of their test, in a panel per scale."""
    by_scale: dict[str, list[Evaluation]] = {}
    for each in evaluations:
        error = f"Mean absolute error per hit: {target_label(each.target)}"
        by_scale.setdefault("Balanced accuracy per hit" if each.classes else error, []).append(each)
    tables = {label: _score_table(models) for label, models in by_scale.items()}
    heights_in = [0.55 + 0.17 * row_count(table) for table in tables.values()]
    figure = new_figure(0.3 + sum(heights_in))
    all_axes = figure.subplots(len(tables), squeeze=False, height_ratios=heights_in)[:, 0]
    for axes, (label, table) in zip(all_axes, tables.items(), strict=True):
        _draw_score_rows(axes, table, by_scale[label][0].headline)
        axes.set_xlabel(label)
    entries: dict[str, Artist] = {"model": _key("o"), "baseline": _key("o", GREY)}
    if any(each.scores.intervals for each in evaluations):
        entries["95 % interval"] = Line2D([], [], color=INK)
    add_legend(figure, entries)
    return Picture(figure, concatenate(list(tables.values())))


def _score_table(models: Sequence[Evaluation]) -> Table:
    rows = []
    for rivals in by_test(models):
        headline, scored = rivals[0].headline, [(m.kind, m.name, m.scores) for m in rivals]
        for scorer, name, scores in scored + baselines_of(rivals):
            low, high = scores.interval(headline) or (np.nan, np.nan)
            row = {"model": name, "scorer": scorer, headline: scores[headline]}
            rows.append(row | {"low": low, "high": high})
    return table_of_rows(rows)


def _draw_score_rows(axes: Axes, table: Table, score: str) -> None:
    places, is_baseline = range(row_count(table)), np.isin(table["scorer"], [*BASELINE_NAMES])
    colours = [GREY if each else INK for each in is_baseline]
    axes.hlines(places, table["low"], table["high"], colors=colours, linewidth=1.2)
    axes.scatter(
        table[score], places, np.where(is_baseline, 12, 28), colours, clip_on=False, zorder=3
    )
    name_rows(axes, table["model"].tolist())
    beside = axes.get_yaxis_transform()
    for place, label, colour in zip(places, axes.get_yticklabels(), colours, strict=True):
        label.set_color(colour)
        text = spelt(score, table[score][place])
        axes.text(1.02, place, text, color=colour, va="center", transform=beside)
    axes.set_xlim(0, 1 if score == "balanced_accuracy" else None)
    axes.grid(axis="x")


def _require_classes(evaluation: Evaluation) -> None:
    if not evaluation.classes:
        raise NothingToDraw("is of a number, not of classes", "Use --kind errors")


@styled()
def draw_confusion(evaluation: Evaluation) -> Picture:
    """How each true class was classified."""
    _require_classes(evaluation)
    classes, hits = evaluation.classes, evaluation.scores.confusion
    totals = hits.sum(axis=1, keepdims=True)
    shares = hits / np.where(totals > 0, totals, np.nan)
    width_in = COLUMN_WIDTH_IN * (1 if len(classes) <= 6 else 2)
    figure = new_figure(0.8 * width_in, width_in)
    axes = figure.subplots()
    draw_matrix(
        axes,
        100 * shares,
        "Share of the true class (%)",
        limits=(0, 100),
        cell=lambda row, column: f"{100 * shares[row, column]:.0f} %\n{hits[row, column]:,}",
    )
    name_rows(axes, classes, margin=0)
    name_columns(axes, classes, room=int(11 * width_in))
    target = shown(evaluation.target)
    axes.set(xlabel=f"Predicted {target}", ylabel=f"True {target}")
    truth, predicted = np.meshgrid(classes, classes, indexing="ij")
    cells = {"truth": truth, "predicted": predicted, "hits": hits, "share_of_true_class": shares}
    return Picture(figure, {name: values.ravel() for name, values in cells.items()})


@styled()
def draw_hit_classes(evaluation: Evaluation) -> Picture:
    """The true and the predicted class of each scored hit, in the order of the true classes."""
    _require_classes(evaluation)
    classes, hits = np.array(evaluation.classes), evaluation.hits
    truth, predicted = (
        (hits[name][:, None] == classes).argmax(axis=1) for name in ("truth", "predicted")
    )
    order = np.argsort(truth, kind="stable")
    figure = new_figure(1.3 + 0.25 * len(classes))
    axes, places = figure.subplots(), np.sort(drawn_rows(len(order)))
    entries: dict[str, Artist] = {}
    (entries["true"],) = axes.plot(
        places + 1, truth[order][places], "s", c=PALE, ms=8, mew=0, rasterized=True
    )
    (entries["predicted"],) = axes.plot(
        places + 1, predicted[order][places], "|", c=INK, ms=5, mew=0.6, rasterized=True
    )
    name_rows(axes, evaluation.classes)
    axes.set(xlabel="Scored hit", ylabel=label_title(evaluation.target).capitalize())
    add_legend(figure, entries)
    return Picture(figure, {"hit": np.arange(1, len(order) + 1)} | take(hits, order))


@styled()
def draw_class_scores(evaluation: Evaluation) -> Picture:
    """Precision, recall and F1 of each class."""
    _require_classes(evaluation)
    table = evaluation.scores.per_class
    names, colours = list(table["class"]), class_colours(evaluation.classes)
    figure = new_figure(max(1.5, 0.75 + 0.24 * len(names)))
    titles = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    all_axes = figure.subplots(1, 3, sharey=True)
    for axes, (column, title) in zip(all_axes, titles.items(), strict=True):
        bars = axes.barh(range(len(names)), table[column], 0.7, color=[colours[n] for n in names])
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
        axes.set(xlim=(0, 1.14), xlabel=title, xticks=[0, 0.5, 1])
        axes.spines["bottom"].set_bounds(0, 1)
        axes.tick_params(axis="y", length=0)
    name_rows(all_axes[0], _with_hits(names, list(table["support"])))
    return Picture(figure, table)


def _with_hits(names: Sequence[str], hits: Sequence[float]) -> list[str]:
    return [f"{shown(name, 26)} ({count:,.0f})" for name, count in zip(names, hits, strict=True)]


@styled()
def draw_specimen_scores(evaluation: Evaluation) -> Picture:
    """The score on each specimen."""
    table, count = evaluation.specimens, row_count(evaluation.specimens)
    figure = new_figure(max(1.7, 1 + 0.16 * min(count, _MOST_NAMED_SPECIMENS)), COLUMN_WIDTH_IN)
    axes = figure.subplots()
    if evaluation.classes:
        add_legend(figure, _draw_accuracies(axes, evaluation))
    else:
        axes.barh(range(count), table["mean_absolute_error"], 0.7, color=PALE)
        axes.set_xlabel("Mean absolute error")
    name_rows(axes, _with_hits(list(table["specimen"]), list(table["hits"])))
    if count > _MOST_NAMED_SPECIMENS:
        axes.set_yticks([])
    axes.set_ylabel("Specimen\n(hits)")
    axes.grid(axis="x")
    return Picture(figure, table)


def _draw_accuracies(axes: Axes, evaluation: Evaluation) -> dict[str, Artist]:
    """By its class if a specimen has one, else balanced over its classes."""
    table, places = evaluation.specimens, range(row_count(evaluation.specimens))
    if evaluation.specimen_scores is None:
        axes.barh(places, table["balanced_accuracy"], 0.7, color=PALE)
        axes.plot(table["accuracy"], places, "o", color=INK, clip_on=False)
        axes.set(xlim=(0, 1), xlabel="Score")
        return swatches({"balanced accuracy": PALE}) | {"accuracy": _key("o")}
    colours = class_colours(evaluation.classes)
    axes.barh(places, table["accuracy"], 0.7, color=[colours[name] for name in table["truth"]])
    wrong = np.flatnonzero(table["truth"] != table["verdict"])
    axes.plot(table["accuracy"][wrong] + 0.035, wrong, "x", color=INK, clip_on=False)
    axes.set(xlim=(0, 1), xlabel="Share of hits classified correctly")
    return swatches(colours) | ({"wrong verdict": _key("x")} if len(wrong) else {})


def noise_level(snr_db: float) -> str:
    return f"{snr_db:g}".replace("-", "−") if snr_db < np.inf else "clean"


@styled()
def draw_noise_sweep(evaluation: Evaluation) -> Picture:
    """The scores as more white noise is added."""
    if not (table := evaluation.noise_sweep):
        raise NothingToDraw("holds no noise sweep", "Evaluate a CNN to get one")
    order = np.argsort(-table["snr_db"])
    figure = new_figure(2.4, COLUMN_WIDTH_IN)
    axes = figure.subplots()
    entries: dict[str, Artist] = {}
    names = [
        (key, name) for key, name in evaluation.score_names.items() if key in {*table} - {"r2"}
    ]
    for (column, name), marks, colour in zip(
        names, ("o-", "s--", "^:"), (INK, GREY, GREY), strict=False
    ):
        (entries[name],) = axes.plot(table[column][order], marks, color=colour, clip_on=False)
    name_columns(axes, list(map(noise_level, table["snr_db"][order])))
    axes.set_ylim(np.nanmin([0, *table.get("matthews", ())]), 1 if evaluation.classes else None)
    axes.set(xlabel="Signal-to-noise ratio (dB)", ylabel="Score")
    axes.grid(axis="y")
    add_legend(figure, entries)
    return Picture(figure, table)


def draw_embeddings(evaluation: Evaluation) -> Picture:
    """The t-SNE map of each layer."""
    return draw_maps(evaluation.embeddings, evaluation, "layer")


@styled()
def draw_maps(maps: dict[str, Table], evaluation: Evaluation, key: str) -> Picture:
    """t-SNE maps by their titles, coloured by the target of `evaluation`."""
    if not maps:
        raise NothingToDraw("holds no t-SNE", "Evaluate a CNN to get one")
    table = stacked(key, maps)
    classes, names = evaluation.classes, table["truth"]
    if not classes:
        codes, classes = in_ranges(names)
        names = np.array(classes)[codes]
    colours = class_colours(classes)
    per_row = panels_per_row(len(maps))
    figure, all_axes = panels(len(maps), per_row, 1.9)
    for axes, title in zip(all_axes, maps, strict=True):
        rows = np.flatnonzero(table[key] == title)[drawn_rows(row_count(maps[title]))]
        painted = [colours.get(name, GREY) for name in names[rows]]
        x, y = table["x"][rows], table["y"][rows]
        axes.scatter(x, y, 5, painted, alpha=0.75, linewidths=0, rasterized=True)
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        set_title(axes, title[:1].upper() + title[1:], PAGE_WIDTH_IN / per_row - 0.2)
    add_legend(figure, swatches(colours), shown(evaluation.target))
    return Picture(figure, table)


@styled()
def draw_importance(evaluation: Evaluation) -> Picture:
    """How much the score suffers when each group of correlated inputs is shuffled."""
    if not evaluation.importance:
        remedy = "Evaluate a model that reads features, without --no-importance"
        raise NothingToDraw("holds no importance of features", remedy)
    table = take(evaluation.importance, slice(_MOST_GROUPS))
    figure = new_figure(0.75 + 0.2 * max(row_count(table), 3))
    axes, places = figure.subplots(), range(row_count(table))
    axes.barh(places, table["score_loss"], 0.7, color=PALE, xerr=table["score_loss_spread"])
    groups = [each.split(", ") for each in table["features"]]
    names = [
        shown(quantity(first), 40) + f", and {len(rest)} more" * bool(rest)
        for first, *rest in groups
    ]
    name_rows(axes, names)
    axes.set_yticks(places, names)  # uncut
    change = "Fall in balanced accuracy" if evaluation.classes else "Rise in mean absolute error"
    axes.set_xlabel(f"{change} when shuffled (correlated features go together)")
    axes.axvline(0, color=INK, lw=0.6)
    axes.grid(axis="x")
    return Picture(figure, evaluation.importance)


@styled()
def draw_warnings(evaluation: Evaluation) -> Picture:
    """For each specimen: at what load and how long before the peak the alarm came."""
    if (warnings := evaluation.warnings) is None:
        raise NothingToDraw("holds no replayed alarm", "Run aecli evaluate with --alarm")
    table = warnings.specimens
    figure = new_figure(1.15 + 0.22 * max(row_count(table), 3))
    by_load, by_time = figure.subplots(1, 2, sharey=True)
    by_load.axvspan(100 * warnings.earliest_share, 100, color=_WINDOW, lw=0, zorder=0)
    entries: dict[str, Artist] = {}
    marks = (("o", BLUE, -0.22), ("D", GREY, 0), ("s", ORANGE, 0.22))
    for (name, prefix), (marker, colour, shift) in zip(ALARM_PREFIXES.items(), marks, strict=True):
        if f"{prefix}outcome" not in table:
            continue
        missed, places = table[f"{prefix}outcome"] == MISSED, np.arange(row_count(table)) + shift
        style = {"marker": marker, "ls": "", "ms": 3.5, "c": colour, "clip_on": False}
        (entries[name],) = by_load.plot(100 * table[f"{prefix}load_share"], places, **style)
        by_time.plot(table[f"{prefix}lead_s"][~missed], places[~missed], **style)
        by_load.plot(np.full(missed.sum(), 104), places[missed], "x", ms=4, c=colour)
    entries["missed"] = Line2D([], [], marker="x", ms=4, c=INK, ls="")
    name_rows(by_load, list(table["specimen"]))
    by_load.set(xlim=(0, 108), xlabel="Load at the alarm (% of the peak)")
    by_time.set(xlabel="Time from the alarm to the peak (s)")
    by_time.set_xlim(left=0)
    by_time.tick_params(axis="y", length=0)
    for axes in (by_load, by_time):
        axes.grid(axis="y")
    add_legend(figure, entries | swatches({"in time": _WINDOW}), " or ".join(warnings.alarms))
    return Picture(figure, table)


def _require(models: Sequence[Evaluation], has: Callable[[Evaluation], object], what: str) -> None:
    if lacking := [model.name for model in models if not has(model)]:
        raise NothingToDraw(f"holds no {what} of {listing(lacking)}", "Leave such models out")
    if len({(model.target, model.classes) for model in models}) > 1:
        raise NothingToDraw("holds models of different targets or classes", "Draw each by itself")


@styled()
def _overlay(tables: dict[str, Table], along: str, left_out: str = "") -> Picture:
    """A panel for each column that all tables have, with a line for each table against `along`."""
    first = next(iter(tables.values()))
    names = [name for name in first if all(name in each for each in tables.values())]
    names = [name for name in names if name not in (along, left_out)]
    figure, all_axes = panels(len(names), 2 if is_narrow() else 3, 2.1)
    levels = sorted({level for each in tables.values() for level in each[along]}, reverse=True)
    entries: dict[str, Artist] = {}
    for axes, name in zip(all_axes, names, strict=True):
        for (model, table), colour, marks in zip(tables.items(), cycle(_COLOURS), cycle(_MARKS)):
            places = table[along] if along == "epoch" else list(map(levels.index, table[along]))
            every = math.ceil(len(places) / 10)
            (entries[model],) = axes.plot(
                places, table[name], marks, c=colour, ms=2.5, markevery=every
            )
        if along == "epoch":
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        else:
            name_columns(axes, list(map(noise_level, levels)))
        axes.set_xlabel("Epoch" if along == "epoch" else "Signal-to-noise ratio (dB)")
        axes.set_ylabel(quantity(name))
        axes.grid(axis="y")
    add_legend(figure, entries)
    return Picture(figure, stacked("model", tables))


def _curves(models: Sequence[Evaluation]) -> Picture:
    _require(models, lambda model: "epoch" in model.curves, "learning curves")
    return _overlay({model.name: model.curves for model in models}, "epoch")


def _noise(models: Sequence[Evaluation]) -> Picture:
    """Balanced accuracy gets no panel, since it is the mean recall."""
    _require(models, lambda model: model.noise_sweep, "noise sweep")
    return _overlay({each.name: each.noise_sweep for each in models}, "snr_db", "balanced_accuracy")


def _tsne(models: Sequence[Evaluation]) -> Picture:
    """The last map of each: its pooled output, with noise if it was evaluated with any."""
    _require(models, lambda model: model.embeddings, "t-SNE")
    last = {model.name: list(model.embeddings.items())[-1] for model in models}
    maps = {f"{name}: {layer}": table for name, (layer, table) in last.items()}
    return draw_maps(maps, models[0], "map")


OF_SEVERAL_MODELS = {"curves": _curves, "noise": _noise, "tsne": _tsne}


def _inputs(evaluation: Evaluation) -> Picture:
    features = dict(evaluation.inputs)
    if (truth := features.pop("truth", None)) is None:
        raise NothingToDraw("holds no sample of the model's inputs", "Choose another --kind")
    names = evaluation.classes
    if not names:
        codes, names = in_ranges(truth)
        truth = np.array(names)[codes]
    classes = Classes.from_labels(shown(evaluation.target), truth, class_colours(names))
    return draw_boxes_of(features, classes)


def _choice(evaluation: Evaluation) -> Picture:
    if evaluation.choice is None:
        raise NothingToDraw("is of a model trained without a selection", "Choose another --kind")
    return draw_choice(evaluation.choice, evaluation.classes, evaluation.target)


OF_ONE_MODEL: dict[str, Callable[[Evaluation], Picture]] = {
    "confusion": draw_confusion,
    "classes": draw_class_scores,
    "errors": draw_errors,
    "course": draw_course,
    "specimens": draw_specimen_scores,
    "warnings": draw_warnings,
    "importance": draw_importance,
    "inputs": _inputs,
    "selection": _choice,
    "curves": lambda evaluation: draw_curves(evaluation.curves),
    "noise": draw_noise_sweep,
    "tsne": draw_embeddings,
}
