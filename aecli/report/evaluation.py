"""Figures of evaluated models, for the report and for `plot` alike."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from aecli.errors import listing
from aecli.learning.targets import in_ranges
from aecli.records.learning import ALARM_PREFIXES, BASELINE_NAMES, MISSED, Evaluation, spelt
from aecli.records.tables import (
    Array,
    Coded,
    Table,
    concatenate,
    row_count,
    stacked,
    table_of_rows,
    take,
)
from aecli.report.answer import baselines_of, by_test
from aecli.report.axes import (
    MOST_NAMED_SPECIMENS,
    add_legend,
    draw_matrix,
    name_columns,
    name_rows,
    name_specimens,
    swatches,
    tick_whole_numbers,
)
from aecli.report.features import boxes_by_class, draw_boxes
from aecli.report.layout import (
    COLUMN_WIDTH_IN,
    is_narrow,
    new_figure,
    one_panel,
    panels,
    panels_per_row,
    set_title,
)
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.predictions import INTERVAL, draw_over_time
from aecli.report.quantities import noise_level, quantity, target_label
from aecli.report.selection import draw_choice
from aecli.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    capitalized,
    class_colours,
    label_title,
    shown,
)
from aecli.report.subset import Classes
from aecli.report.training import draw_curves

_MOST_GROUPS = 15
_WINDOW = "#e9eff4"
_COLOURS = (INK, *PALETTE)
_MARKS = ("o-", "s--", "^-.", "D:", "v-")


def _require_classes(evaluation: Evaluation) -> None:
    if not evaluation.classes:
        raise NothingToDraw("holds a model of a number, not of classes", "Use --kind errors")


def _require_number(evaluation: Evaluation) -> None:
    if evaluation.classes:
        raise NothingToDraw("holds a model of classes, not of a number", "Use --kind confusion")


def _true_classes(evaluation: Evaluation, truth: Array) -> Classes:
    """The classes of these values of the target. A target that is a number is cut into ranges."""
    title = shown(evaluation.target)
    if evaluation.classes:
        return Classes.of(title, Coded.of(truth), class_colours(evaluation.classes))
    codes, names = in_ranges(truth)
    return Classes(title, codes, class_colours(names))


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
    axes.plot([], [], "o", color=INK, label="model")
    axes.plot([], [], "o", color=GREY, label="baseline")
    if any(each.scores.intervals for each in evaluations):
        axes.plot([], [], color=INK, label="95 % interval")
    add_legend(figure)
    return Picture(figure, concatenate(list(tables.values())))


def _score_table(models: Sequence[Evaluation]) -> Table:
    rows = []
    for compared in by_test(models):
        headline, scored = compared[0].headline, [(m.kind, m.name, m.scores) for m in compared]
        for scorer, name, scores in scored + baselines_of(compared):
            low, high = scores.interval(headline) or (np.nan, np.nan)
            row = {"model": name, "scorer": scorer, headline: scores[headline]}
            rows.append(row | {"low": low, "high": high})
    return table_of_rows(rows)


def _draw_score_rows(axes: Axes, table: Table, score: str) -> None:
    places, is_baseline = range(row_count(table)), np.isin(table["scorer"], [*BASELINE_NAMES])
    colours = [GREY if each else INK for each in is_baseline]
    axes.hlines(places, table["low"], table["high"], colors=colours, linewidth=1.2)
    areas = np.where(is_baseline, 12, 28)
    axes.scatter(table[score], places, areas, colours, clip_on=False, zorder=3)
    name_rows(axes, table["model"].tolist())
    beside = axes.get_yaxis_transform()
    for place, label, colour in zip(places, axes.get_yticklabels(), colours, strict=True):
        label.set_color(colour)
        text = spelt(score, table[score][place])
        axes.text(1.02, place, text, color=colour, va="center", transform=beside)
    axes.set_xlim(0, 1 if score == "balanced_accuracy" else None)
    axes.grid(axis="x")


def draw_confusion(evaluation: Evaluation) -> Picture:
    """How each true class was classified."""
    _require_classes(evaluation)
    classes, hits = evaluation.classes, evaluation.scores.confusion
    totals = hits.sum(axis=1, keepdims=True)
    shares = hits / np.where(totals > 0, totals, np.nan)

    def cell(*at: int) -> str:
        return f"{100 * shares[at]:.0f} %\n{hits[at]:,}"

    width_in = COLUMN_WIDTH_IN * (1 if len(classes) <= 6 else 2)
    figure, axes = one_panel(0.8 * width_in, width_in)
    draw_matrix(axes, 100 * shares, "Share of the true class (%)", classes, cell, (0, 100))
    name_columns(axes, classes, room=int(11 * width_in))
    target = shown(evaluation.target)
    axes.set(xlabel=f"Predicted {target}", ylabel=f"True {target}")
    truth, predicted = np.meshgrid(classes, classes, indexing="ij")
    cells = {"truth": truth, "predicted": predicted, "hits": hits, "share_of_true_class": shares}
    return Picture(figure, {name: values.ravel() for name, values in cells.items()})


def draw_hit_classes(evaluation: Evaluation) -> Picture:
    """The true and the predicted class of each scored hit, in the order of the true classes."""
    _require_classes(evaluation)
    hits = evaluation.hits
    truth, predicted = (_true_classes(evaluation, hits[n]).codes for n in ("truth", "predicted"))
    order, places = np.argsort(truth, kind="stable"), np.sort(drawn_rows(len(truth)))
    figure, axes = one_panel(1.3 + 0.25 * len(evaluation.classes))
    x, rows = places + 1, order[places]
    axes.plot(x, truth[rows], "s", c=PALE, ms=8, mew=0, rasterized=True, label="true")
    axes.plot(x, predicted[rows], "|", c=INK, ms=5, mew=0.6, rasterized=True, label="predicted")
    name_rows(axes, evaluation.classes)
    axes.set(xlabel="Scored hit", ylabel=label_title(evaluation.target).capitalize())
    add_legend(figure)
    return Picture(figure, {"hit": np.arange(1, len(order) + 1)} | take(hits, order))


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
    name_rows(all_axes[0], _with_hits(table["class"], table["support"]))
    return Picture(figure, table)


def _with_hits(names: Array, hits: Array) -> list[str]:
    return [f"{shown(name, 26)} ({count:,.0f})" for name, count in zip(names, hits, strict=True)]


def draw_errors(evaluation: Evaluation) -> Picture:
    """The predicted value against the true one, for hits and for specimens."""
    _require_number(evaluation)
    hits, each = take(evaluation.hits, drawn_rows(row_count(evaluation.hits))), evaluation.specimens
    figure, axes = one_panel(3.6, COLUMN_WIDTH_IN)
    axes.scatter(hits["truth"], hits["predicted"], 4, GREY, alpha=0.4, lw=0, rasterized=True)
    axes.plot([], [], "o", ms=2, c=GREY, label="hit")
    if evaluation.specimen_scores:
        axes.vlines(each["truth"], each["estimate_low"], each["estimate_high"], BLUE, lw=0.8)
        axes.plot(each["truth"], each["verdict"], "o", c=BLUE, label=f"specimen, {INTERVAL}")
    ends = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
    axes.plot(ends, ends, c=INK, lw=0.8, label="no error")
    label = target_label(evaluation.target)
    axes.set(xlim=ends, ylim=ends, xlabel=f"{label}, true", ylabel=f"{label}, predicted")
    add_legend(figure)
    return Picture(figure, evaluation.hits)


def draw_course(evaluation: Evaluation) -> Picture:
    """The true and the predicted value over each specimen's test."""
    _require_number(evaluation)
    if evaluation.specimen_scores:
        raise NothingToDraw("has a target that is constant during a test", "Use --kind errors")
    return draw_over_time(evaluation.hits, evaluation.target, {})


def draw_specimen_scores(evaluation: Evaluation) -> Picture:
    """The score on each specimen. For one with several classes, it is balanced over them."""
    table, rows = evaluation.specimens, range(row_count(evaluation.specimens))
    height_in = max(1.7, 1 + 0.16 * min(len(rows), MOST_NAMED_SPECIMENS))
    figure, axes = one_panel(height_in, COLUMN_WIDTH_IN)
    colours: dict[str, str] = {}
    if not evaluation.classes:
        axes.barh(rows, table["mean_absolute_error"], 0.7, color=PALE)
        axes.set_xlabel("Mean absolute error")
    elif evaluation.specimen_scores is None:
        colours = {"balanced accuracy": PALE}
        axes.barh(rows, table["balanced_accuracy"], 0.7, color=PALE)
        axes.plot(table["accuracy"], rows, "o", color=INK, clip_on=False, label="accuracy")
        axes.set(xlim=(0, 1), xlabel="Score")
    else:
        colours = class_colours(evaluation.classes)
        axes.barh(rows, table["accuracy"], 0.7, color=[colours[name] for name in table["truth"]])
        if len(wrong := np.flatnonzero(table["truth"] != table["verdict"])):
            beside = table["accuracy"][wrong] + 0.035
            axes.plot(beside, wrong, "x", color=INK, clip_on=False, label="wrong verdict")
        axes.set(xlim=(0, 1), xlabel="Share of hits classified correctly")
    add_legend(figure, colours)
    name_specimens(axes, _with_hits(table["specimen"], table["hits"]))
    axes.set_ylabel("Specimen\n(hits)")
    axes.grid(axis="x")
    return Picture(figure, table)


def draw_noise_sweep(evaluation: Evaluation) -> Picture:
    """The scores as more white noise is added."""
    if not (table := evaluation.noise_sweep):
        raise NothingToDraw("holds no noise sweep", "Evaluate a CNN to get one")
    order, names = np.argsort(-table["snr_db"]), evaluation.score_names
    figure, axes = one_panel(2.4, COLUMN_WIDTH_IN)
    scores = [score for score in names if score in table and score != "r2"]
    for score, marks, colour in zip(scores, ("o-", "s--", "^:"), (INK, GREY, GREY), strict=False):
        axes.plot(table[score][order], marks, color=colour, clip_on=False, label=names[score])
    name_columns(axes, list(map(noise_level, table["snr_db"][order])))
    axes.set_ylim(np.nanmin([0, *table.get("matthews", ())]), 1 if evaluation.classes else None)
    axes.set(xlabel="Signal-to-noise ratio (dB)", ylabel="Score")
    axes.grid(axis="y")
    add_legend(figure)
    return Picture(figure, table)


def draw_maps(maps: dict[str, Table], evaluation: Evaluation, key: str) -> Picture:
    """t-SNE maps by their titles, coloured by the target of `evaluation`."""
    if not maps:
        raise NothingToDraw("holds no t-SNE", "Evaluate a CNN to get one")
    table, per_row = stacked(key, maps), panels_per_row(len(maps))
    classes = _true_classes(evaluation, table["truth"])
    figure, all_axes = panels(len(maps), per_row, 1.9)
    for axes, title in zip(all_axes, maps, strict=True):
        rows = np.flatnonzero(table[key] == title)[drawn_rows(row_count(maps[title]))]
        painted = [classes.colours.get(name, GREY) for name in classes.names(rows)]
        x, y = table["x"][rows], table["y"][rows]
        axes.scatter(x, y, 5, painted, alpha=0.75, linewidths=0, rasterized=True)
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        set_title(axes, capitalized(title))
    add_legend(figure, classes.colours, classes.title)
    return Picture(figure, table)


def draw_importance(evaluation: Evaluation) -> Picture:
    """How much the score suffers when each group of correlated inputs is shuffled."""
    if not evaluation.importance:
        remedy = "Evaluate a model that reads features, without --no-importance"
        raise NothingToDraw("holds no importance of features", remedy)
    table = take(evaluation.importance, slice(_MOST_GROUPS))
    places = range(row_count(table))
    figure, axes = one_panel(0.75 + 0.2 * max(len(places), 3))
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


def draw_warnings(evaluation: Evaluation) -> Picture:
    """For each specimen: at what load and how long before the peak the alarm came."""
    if (warnings := evaluation.warnings) is None:
        raise NothingToDraw("holds no replayed alarm", "Run aecli evaluate with --alarm")
    table = warnings.specimens
    figure = new_figure(1.15 + 0.22 * max(row_count(table), 3))
    by_load, by_time = figure.subplots(1, 2, sharey=True)
    by_load.axvspan(100 * warnings.earliest_share, 100, color=_WINDOW, lw=0, zorder=0)
    marks = (("o", BLUE, -0.22), ("D", GREY, 0), ("s", ORANGE, 0.22))
    for (name, prefix), (marker, colour, shift) in zip(ALARM_PREFIXES.items(), marks, strict=True):
        if f"{prefix}outcome" not in table:
            continue
        missed, places = table[f"{prefix}outcome"] == MISSED, np.arange(row_count(table)) + shift
        style = {"marker": marker, "ls": "", "ms": 3.5, "c": colour, "clip_on": False}
        by_load.plot(100 * table[f"{prefix}load_share"], places, label=name, **style)
        by_time.plot(table[f"{prefix}lead_s"][~missed], places[~missed], **style)
        by_load.plot(np.full(missed.sum(), 104), places[missed], "x", ms=4, c=colour)
    name_rows(by_load, list(table["specimen"]))
    by_load.set(xlim=(0, 108), xlabel="Load at the alarm (% of the peak)")
    by_time.set(xlim=(0, None), xlabel="Time from the alarm to the peak (s)")
    by_time.tick_params(axis="y", length=0)
    for axes in (by_load, by_time):
        axes.grid(axis="y")
    by_time.plot([], [], "x", ms=4, c=INK, label="missed")
    keys = swatches({"in time": _WINDOW})
    add_legend(figure, title=" or ".join(warnings.alarms), keys=keys)
    return Picture(figure, table)


def _require(models: Sequence[Evaluation], has: Callable[[Evaluation], object], what: str) -> None:
    if lacking := [model.name for model in models if not has(model)]:
        raise NothingToDraw(f"holds no {what} of {listing(lacking)}", "Leave such models out")
    if len({(model.target, model.classes) for model in models}) > 1:
        raise NothingToDraw("holds models of different targets or classes", "Draw each by itself")


def _overlay(tables: dict[str, Table], along: str, left_out: str = "") -> Picture:
    """A panel for each column that all tables have, with a line for each table against `along`."""
    first = next(iter(tables.values()))
    names = [name for name in first if all(name in each for each in tables.values())]
    names = [name for name in names if name not in (along, left_out)]
    figure, all_axes = panels(len(names), 2 if is_narrow() else 3, 2.1)
    levels = sorted({level for each in tables.values() for level in each[along]}, reverse=True)
    keys: dict[str, Artist] = {}
    for axes, name in zip(all_axes, names, strict=True):
        for (model, table), colour, marks in zip(tables.items(), cycle(_COLOURS), cycle(_MARKS)):
            places = table[along] if along == "epoch" else list(map(levels.index, table[along]))
            every = math.ceil(len(places) / 10)
            (keys[model],) = axes.plot(
                places, table[name], marks, c=colour, ms=2.5, markevery=every
            )
        if along == "epoch":
            tick_whole_numbers(axes.xaxis)
        else:
            name_columns(axes, list(map(noise_level, levels)))
        axes.set_xlabel("Epoch" if along == "epoch" else "Signal-to-noise ratio (dB)")
        axes.set_ylabel(quantity(name))
        axes.grid(axis="y")
    add_legend(figure, keys=keys)
    return Picture(figure, stacked("model", tables))


def _overlay_curves(models: Sequence[Evaluation]) -> Picture:
    _require(models, lambda model: "epoch" in model.curves, "learning curves")
    return _overlay({model.name: model.curves for model in models}, "epoch")


def _overlay_noise(models: Sequence[Evaluation]) -> Picture:
    """Balanced accuracy gets no panel, since it is the mean recall."""
    _require(models, lambda model: model.noise_sweep, "noise sweep")
    return _overlay({each.name: each.noise_sweep for each in models}, "snr_db", "balanced_accuracy")


def _overlay_maps(models: Sequence[Evaluation]) -> Picture:
    """Each model's last map. That is of its pooled output, with added noise if there is any."""
    _require(models, lambda model: model.embeddings, "t-SNE")
    last = {model.name: list(model.embeddings.items())[-1] for model in models}
    maps = {f"{name}: {layer}": table for name, (layer, table) in last.items()}
    return draw_maps(maps, models[0], "map")


OF_SEVERAL_MODELS = {
    "scores": draw_scores,
    "curves": _overlay_curves,
    "noise": _overlay_noise,
    "tsne": _overlay_maps,
}


def _inputs(evaluation: Evaluation) -> Picture:
    features = dict(evaluation.inputs)
    if (truth := features.pop("truth", None)) is None:
        raise NothingToDraw("holds no sample of the model's inputs")
    classes = _true_classes(evaluation, truth)
    return draw_boxes(boxes_by_class(features, classes), classes)


OF_ONE_MODEL: dict[str, Callable[[Evaluation], Picture]] = {
    "confusion": draw_confusion,
    "classes": draw_class_scores,
    "errors": draw_errors,
    "course": draw_course,
    "specimens": draw_specimen_scores,
    "warnings": draw_warnings,
    "importance": draw_importance,
    "inputs": _inputs,
    "selection": draw_choice,
    "curves": lambda evaluation: draw_curves(evaluation.curves),
    "noise": draw_noise_sweep,
    "tsne": lambda evaluation: draw_maps(evaluation.embeddings, evaluation, "layer"),
}
