"""`info`: what a file holds, how it was made, and what looks wrong."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from aecli import progress
from aecli.analysis import health
from aecli.errors import FileName
from aecli.learning.classes import ordered_classes
from aecli.records.learning import Evaluation, Evaluations, Model, Predictions, Selection, Split
from aecli.records.signals import Meta
from aecli.records.tables import Table
from aecli.store.files import Kind, StoredFile
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile

Facts = dict[str, Any]

_BLOCK_SAMPLES = 2**22
_MOST_BLOCKS = 256  # a longer recording is checked at this many evenly spaced places


def info(path: FileName) -> Facts:
    """Describe any aecli file, in plain values as JSON holds them."""
    with StoredFile(path) as stored:
        facts = {"kind": stored.kind, "schema_version": stored.schema_version}
        facts |= {"simulated": stored.simulated} | _FACTS[stored.kind](stored)
        return facts | {"history": [asdict(step) for step in stored.history]}


def _recording(stored: StoredFile) -> Facts:
    with RecordingFile(stored.path) as file:
        signal, size = file.signal, _BLOCK_SAMPLES // len(file.signal.channels)
        every = max(math.ceil(file.samples / size / _MOST_BLOCKS), 1)
        starts = range(0, file.samples, size * every)
        blocks = (
            file.read(at, at + size) for at in progress.track(starts, "Checking", len(starts))
        )
        problems = health.source_problems(file.meta)
        problems += health.gap_problems(file.segments, signal.sample_rate_hz)
        problems += health.sample_problems(signal, blocks)
        return _source(file.meta) | {
            "specimen": signal.specimen,
            "labels": signal.labels,
            "samples": file.samples,
            "channels": len(signal.channels),
            "channel_numbers": list(signal.channels),
            "sample_rate_hz": signal.sample_rate_hz,
            "duration_s": file.samples / signal.sample_rate_hz,
            "sample_type": str(file.dtype),
            "volts_per_count": list(signal.volts_per_count),
            "gaps": max(len(file.spans()) - 1, 0),
            "share_checked": 1 / every,
            "problems": problems,
        }


def _hits(stored: StoredFile) -> Facts:
    with HitsFile(stored.path) as file:
        meta, waveforms, rates = file.meta, 0, set[float]()
        tally = health.HitTally(name for name in meta.labels if name in file.columns)
        for hits in file.batches(waveforms=False):
            own_rates = hits.table.get("sample_rate_hz", np.empty(0))
            if file.has_waveforms:
                index = file.waveform_index(slice(tally.hits, tally.hits + len(hits)))
                own_rates = index["sample_rate_hz"][index["length"] > 0]
                waveforms += len(own_rates)
            rates |= set(np.unique(own_rates[np.isfinite(own_rates)]).tolist())
            tally.add(hits.table)
        columns, has_waveforms = file.columns, file.has_waveforms

    # The features of a hit table lack all that only a waveform can give.
    problems = health.source_problems(meta) + tally.problems(stored.kind == "hits" or bool(rates))
    if has_waveforms and waveforms < tally.hits:
        problems.append(f"No waveform: {tally.hits - waveforms:,} of {tally.hits:,} hits.")
    if len(rates) > 1:
        problems.append(f"Mixed sample rates, from {min(rates):,.0f} to {max(rates):,.0f} Hz.")
    order = [stage.name for stage in meta.stages]
    counts = {
        name: {value: counter[value] for value in ordered_classes(counter, order)}
        for name, counter in tally.values.items()
    }
    return _source(meta) | {
        "hits": tally.hits,
        "waveforms": waveforms,
        "clipped": tally.clipped,
        "specimens": counts.pop("specimen"),
        "channels": len(counts["channel"]),
        "hits_by_channel": counts.pop("channel"),
        "sample_rate_hz": min(rates) if len(rates) == 1 else None,
        "first_s": float(tally.first_s),
        "last_s": float(tally.last_s),
        "labels": counts,
        "stages": [asdict(stage) for stage in meta.stages],
        "features": [name for name in columns if tally.known[name]],
        "columns": columns,
        "convention": meta.convention,
        "problems": problems,
    }


def _source(meta: Meta) -> Facts:
    names = ("source_format", "gain_db", "losses", "ended")
    return {name: getattr(meta, name) for name in names}


def _selection(stored: StoredFile) -> Facts:
    selection = stored.record(Selection)
    return _split(selection.split) | {
        "target": selection.target,
        "classes": list(selection.classes),
        "method": selection.method,
        "selected": list(selection.choice.selected),
        "figures": _rows(selection.choice.figures),
        "comparison": _rows(selection.comparison),
    }


def _model(stored: StoredFile) -> Facts:
    model = stored.record(Model)
    return _split(model.split) | {
        "model": model.kind,
        "target": model.target,
        "classes": list(model.classes),
        "features": list(model.scaling.features) if model.scaling else [],
        "conditions": asdict(model.conditions),
        "config": model.fitted.config,
    }


def _split(split: Split) -> Facts:
    return {
        "split": split.method,
        "confounded": split.confounded,
        "train_hits": len(split.train_ids),
        "test_hits": len(split.test_ids),
        "train_specimens": list(split.train_specimens),
        "test_specimens": list(split.test_specimens),
    }


def _evaluations(stored: StoredFile) -> Facts:
    """The first model's scores, and under `models` those of all."""
    models = [_evaluation(each) for each in stored.record(Evaluations).models]
    return models[0] | {"models": models}


def _evaluation(evaluation: Evaluation) -> Facts:
    def headline(scores: Any) -> Facts:
        names = ("accuracy", "balanced_accuracy", "matthews", "intervals")
        return {name: getattr(scores, name) for name in names}

    per_specimen = evaluation.specimen_scores
    return headline(evaluation.scores) | {
        "name": evaluation.name,
        "model": evaluation.kind,
        "target": evaluation.target,
        "classes": list(evaluation.classes),
        "split": evaluation.split,
        "folds": evaluation.folds,
        "caveat": evaluation.caveat,
        "hits": int(evaluation.scores.confusion.sum()),
        "confusion": evaluation.scores.confusion.tolist(),
        "per_class": _rows(evaluation.scores.per_class),
        "specimens": _rows(evaluation.specimens),
        "per_specimen": per_specimen and headline(per_specimen),
        "baselines": {name: headline(scores) for name, scores in evaluation.baselines.items()},
        "noise_sweep": _rows(evaluation.noise_sweep),
    }


def _predictions(stored: StoredFile) -> Facts:
    predictions = stored.record(Predictions)
    return {
        "target": predictions.target,
        "classes": list(predictions.classes),
        "hits": len(predictions.hits["predicted"]),
        "verdicts": _rows(predictions.verdicts),
    }


def _rows(table: Table) -> list[Facts]:
    columns = (column.tolist() for column in table.values())
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


_FACTS: dict[Kind, Callable[[StoredFile], Facts]] = {
    "recording": _recording,
    "hits": _hits,
    "features": _hits,
    "selection": _selection,
    "model": _model,
    "evaluation": _evaluations,
    "predictions": _predictions,
}
