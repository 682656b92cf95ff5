"""From a collection of hits to the examples that selectors and models see."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from aecli import progress
from aecli.collection.hits import Collection
from aecli.columns import HISTORY_REACH_HITS, is_default_input, is_history
from aecli.errors import AecliError, UsageError, concerning, listing, suggestion
from aecli.learning import inputs, targets
from aecli.learning.baselines import clocks
from aecli.learning.classes import have_an_order, order_in_time, ordered_classes
from aecli.learning.scratch import ScratchArray, ScratchColumn
from aecli.learning.splits import split_method
from aecli.records.examples import Examples, LazyColumn
from aecli.records.spellings import Spellings
from aecli.records.tables import Array, Coded, is_text, spelt_as
from aecli.settings.learning import LearningSettings, TaskName
from aecli.stages.loading import stored_loadings

log = logging.getLogger(__name__)

_MOST_VALUES = 2**24  # 130 MB: more are kept in a scratch file


def unlabelled(hits: Collection) -> Examples:
    """Every hit, with no target and no features yet."""
    specimens = hits.coded("specimen")
    columns = hits.table(["hit_id", "channel", "time_s"]) | {"specimen": specimens.codes}
    if "event" in hits.columns and not is_text(event := hits.table(["event"])["event"]):
        columns["event"] = event
    y, rows = np.zeros(len(hits), np.int8), np.arange(len(hits), dtype=np.int32)
    return Examples(columns, y, (), rows, specimens.names, read_waveforms=hits.waveforms)


def with_columns(examples: Examples, hits: Collection, names: Sequence[str]) -> Examples:
    """Add the columns `names` as numbers, and set the gap between blocks that they need."""
    new = [n for n in dict.fromkeys(names) if n not in examples.columns and hits.has_column(n)]
    columns: Mapping[str, LazyColumn]
    if len(hits) * len(new) <= _MOST_VALUES:
        columns = hits.numbers(new)
    else:
        step = max(_MOST_VALUES // len(hits), 1)
        groups = [new[first : first + step] for first in range(0, len(new), step)]
        tracked = progress.track(groups, "Reading the features", len(groups))
        scratch = ScratchArray(
            each[None] for group in tracked for each in hits.numbers(group).values()
        )
        columns = {name: ScratchColumn(scratch, number) for number, name in enumerate(new)}
    return replace(examples, columns={**examples.columns, **columns}, gap_hits=gap_for(names))


def with_clocks(examples: Examples, hits: Collection) -> Examples:
    """Add each hit's times, count of events and rate statistics, for the baselines."""
    found = clocks(unlabelled(hits), stored_loadings(hits.side_table))
    return replace(examples, columns=found | {**examples.columns})


def gap_for(names: Sequence[str]) -> int:
    """The gap between blocks of time that the inputs `names` need, in hits."""
    return HISTORY_REACH_HITS if any(map(is_history, names)) else 0


def with_waveforms(examples: Examples, hits: Collection) -> Examples:
    """The examples that have a waveform. The others are counted in a message."""
    has = hits.has_waveform[examples.rows]
    if not has.any():
        remedy = "This kind of model needs them: use train-svm or train-mlp instead"
        with concerning(*hits.paths):
            raise AecliError("these hits have no waveforms", remedy)
    if not has.all():
        log.info("Left out %s hits with no waveform.", f"{(~has).sum():,}")
    return examples.take(has)


def labelled(
    hits: Collection, target: str | None, task: TaskName | None, classes: tuple[str, ...] = ()
) -> Examples:
    """The hits that have a value for `target`, indexed by a model's `classes` if it has any."""
    if target is None:
        labels = f"these files have {listing(hits.labels)}" if hits.labels else "see aecli label"
        raise UsageError("no --target was given", f"Name the label to learn: {labels}")
    with concerning(*hits.paths):
        values, of_hit = _values(hits, target, classes)
        known = values != "" if is_text(values) else np.isfinite(values)
        if not known.any():
            raise AecliError(f"no hit has a value for '{target}'", "Label them with aecli label")
        examples = replace(unlabelled(hits), y=of_hit).take(known[of_hit])
        if task is None:
            count = len(examples.specimens)
            task = targets.natural_task(values[known], count, examples.over_time, target)
        if task == "number":
            numbers = targets.as_numbers(values, target) if is_text(values) else values
            examples = replace(examples, y=numbers[examples.y])
        else:
            examples = _as_classes(examples, hits, target, values, classes)
    if left_out := len(hits) - len(examples):
        log.info("Left out %s hits with no value for %s.", f"{left_out:,}", target)
    return examples


def _values(hits: Collection, target: str, classes: tuple[str, ...]) -> tuple[Array, Array]:
    """A column's distinct values and each hit's index among them. Spellings are unified."""
    if not hits.has_column(target):
        remedy = "Add it with aecli label"
        if hits.labels:
            remedy = f"{suggestion(target, hits.labels)}, or add it with aecli label"
        raise AecliError(f"there is no label or column '{target}'", remedy)
    if target.casefold() not in map(str.casefold, ("specimen", *hits.labels)):
        column = hits.table([target])[target]
        if not is_text(column) and not classes:
            return np.unique(hits.numbers([target])[target], return_inverse=True)
    coded, spellings = hits.coded(target), Spellings(target)
    spellings.unify(np.array(classes, str), hits.paths[0])  # a model's spellings come first
    spelt, files = coded.names.astype(object), hits.file_of_row()
    for number, path in enumerate(hits.paths):
        own = coded.codes[slice(*np.searchsorted(files, [number, number + 1]))]
        present = np.flatnonzero(np.bincount(own))
        spelt[present] = spellings.unify(coded.names[present], path)
    coded = coded.renamed(spelt.astype(str))
    return coded.names, coded.codes


def _as_classes(
    examples: Examples, hits: Collection, target: str, values: Array, known: tuple[str, ...]
) -> Examples:
    """Replace `y`, which indexes `values`, with indices into the ordered classes."""
    names, order = Coded.of(values).text().tolist(), order_in_time(hits.stages)
    found = ordered_classes(names, order)
    targets.require_classes(found, known or None, target)
    classes = known or found
    index = np.array([classes.index(name) if name else -1 for name in names], np.int32)
    return replace(
        examples,
        y=index[examples.y],
        classes=classes,
        ordered=have_an_order(classes, order),
        stages=tuple(hits.stages) if target.casefold() == "stage" else None,
    )


def default_inputs(hits: Collection, target: str, with_history: bool) -> list[str]:
    """The features that a model takes by default: those that cannot reveal the set-up."""
    names = [n for n in hits.features if is_default_input(n) and n != target.casefold()]
    return names if with_history else inputs.single_hit(names)


def with_candidates(
    examples: Examples, hits: Collection, named: Sequence[str] | None, settings: LearningSettings
) -> tuple[Examples, list[str]]:
    """Add the features `named`, or else the default inputs that all specimens have."""
    target, method = str(settings.target), split_method(examples, settings)
    if named:
        folded = [name.casefold() for name in named]
        if target.casefold() in folded:
            finding = f"'{target}' is both the target and one of --features"
            raise UsageError(finding, "Take it out of --features")
        if names := {"specimen", "hit_id"}.intersection(folded):
            finding = f"'{min(names)}' is a name, not a feature"
            raise UsageError(finding, "Take it out of --features")
        if method == "random" and (history := [n for n in folded if is_history(n)]):
            raise UsageError(
                f"a random split would let {listing(history, most=3)} reveal the held-out hits, "
                "since the hits next to them train the model",
                "Use --split specimen or blocks, or take them out of --features",
            )
        hits.require_columns(named)
        candidates = list(dict.fromkeys(spelt_as(name, hits.columns) or name for name in named))
        return with_columns(examples, hits, candidates), candidates
    # History helps where the target changes during a test, but is safe only if whole specimens are
    # held out.
    with_history = examples.over_time and method in ("specimen", "none")
    candidates = default_inputs(hits, target, with_history)
    examples = with_columns(examples, hits, candidates)
    with concerning(*hits.paths):
        return examples, inputs.without_gaps(examples, candidates)
