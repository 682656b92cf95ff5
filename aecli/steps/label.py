"""`label`: hits or features in, the same with labels, stages and loads out."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from aecli import progress
from aecli.errors import FileName, UsageError, concerning, listing
from aecli.records.signals import Hits, HitSource, Meta
from aecli.records.tables import Table, as_text, concatenate, row_count, take
from aecli.settings.label import LabelSettings
from aecli.stages.curves import load_column
from aecli.stages.labels import (
    STAGE,
    Labelling,
    contradicted,
    interval_at,
    labelled,
    rows_by_specimen,
)
from aecli.steps.labellings import Plan, plan_labels
from aecli.store.atomic import check_output, replacing
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, HitsKind, write_hits

log = logging.getLogger(__name__)

_Counts = Counter[tuple[str, int]]  # hits by specimen and index of its stage, -1 for none


@dataclass(frozen=True)
class Labelled:
    hits: int
    labels: list[str]
    clock_offsets_s: dict[str, float]  # by specimen with a curve
    stages: Table  # specimen, stage, start_s, end_s, share_of_peak (at its start), hits
    without_stage: int  # hits that have none


def label(
    source: FileName, output: FileName, settings: LabelSettings = LabelSettings()
) -> Labelled:
    """Give each hit its specimen's labels, its damage stage and its load.

    `source` holds hits or features, and `output` is of the same kind with all that it had. Labels
    come from `settings.manifest`. Stages come from `settings.stages` or from a load curve: that of
    `settings.load`, of the manifest's `load` column or of the AE system's own input. A hit outside
    the stages has the stage "", and one outside the curve the load NaN.
    """
    check_output(output, [source, settings.manifest, settings.stages, settings.load])
    with HitsFile(source) as file, concerning(source), contextlib.ExitStack() as outputs:
        plan = plan_labels(file, settings)
        inputs = [source, *filter(None, [settings.manifest, settings.stages])]
        inputs += dict.fromkeys(plan.load_files.values())
        check_output(output, inputs)
        labellings = list({each.specimen: each for each in plan.labellings.values()}.values())
        if settings.figure:
            drawn = _figure(settings.figure, labellings, inputs, output)
            outputs.enter_context(replacing(settings.figure)).write_bytes(drawn)
        meta = _meta(file.meta, plan, labellings)
        counts: _Counts = Counter()
        hits = HitSource(meta, _batches(file, plan, counts), _side_tables(file, plan, labellings))
        history = extend_history("label", settings, inputs, file.history)
        rows = write_hits(output, cast(HitsKind, file.kind), hits, history)
    _warn_of_no_stage(labellings, counts)
    offsets = {each.specimen: each.clock_offset_s for each in labellings if each.curve}
    outside = sum(counts[each.specimen, -1] for each in labellings)
    return Labelled(rows, meta.labels, offsets, _summary(labellings, counts), outside)


def _batches(file: HitsFile, plan: Plan, counts: _Counts) -> Iterator[Hits]:
    """The labelled hits. They are counted into `counts` as they pass."""
    replaced: Counter[str] = Counter()
    with progress.task("Labelling", len(file)) as advance:
        for hits in file.batches():
            table = labelled(hits.table, plan.labellings)
            for name, rows in rows_by_specimen(hits.table).items():
                each = plan.labellings[name]
                replaced += contradicted(hits.table, rows, each.labels)
                if each.stages:
                    places = interval_at(hits.table["time_s"][rows], each.stages)
                    for place, count in zip(*np.unique(places, return_counts=True), strict=True):
                        counts[each.specimen, int(place)] += int(count)
                else:  # they may have a stage from earlier
                    earlier = as_text(table[STAGE][rows]) if STAGE in table else np.empty(0, str)
                    counts[each.specimen, -1] += len(rows) - int(np.count_nonzero(earlier))
            yield Hits(table, hits.waveforms)
            advance(len(hits))
    for name, count in replaced.items():
        log.warning(f"The manifest replaces another '{name}' in {count:,} of {len(file):,} hits.")


def _warn_of_no_stage(labellings: Sequence[Labelling], counts: _Counts) -> None:
    staged = {specimen for specimen, place in counts if place >= 0}
    if names := [
        each.specimen for each in labellings if each.stages and each.specimen not in staged
    ]:
        log.warning("No hit of %s lies within its stages. Check the clocks.", listing(names))


def _meta(meta: Meta, plan: Plan, labellings: Sequence[Labelling]) -> Meta:
    labels = [*meta.labels, *(name for each in labellings for name in each.labels)]
    stages = []
    for name, each in plan.labellings.items():
        if each.stages is None:
            earlier = (stage for stage in meta.stages if stage.specimen == name)
            stages += [replace(stage, specimen=each.specimen) for stage in earlier]
        else:
            stages += each.stages
            labels.append(STAGE)
    return replace(
        meta,
        labels=list(dict.fromkeys(labels)),
        stages=list(dict.fromkeys(stages)),
        simulated=meta.simulated or plan.simulated,
    )


def _side_tables(file: HitsFile, plan: Plan, labellings: Sequence[Labelling]) -> dict[str, Table]:
    """The file's own, in whose `load` each new curve replaces its specimen's earlier one."""
    tables = file.side_tables()
    curves = {}
    if earlier := tables.get("load"):
        for name, rows in rows_by_specimen(earlier).items():
            renamed = plan.labellings[name].specimen if name in plan.labellings else name
            curves[renamed] = take(earlier, rows)
    curves |= {each.specimen: each.curve for each in labellings if each.curve}
    if curves:
        specimens = np.repeat(list(curves), [row_count(curve) for curve in curves.values()])
        tables["load"] = concatenate(list(curves.values())) | {"specimen": specimens}
    return tables


def _figure(
    path: Path, labellings: Sequence[Labelling], inputs: Sequence[FileName], output: FileName
) -> bytes:
    from aecli.report.stage_figure import draw_stages
    from aecli.report.style import image_format, rendered

    check_output(path, inputs)
    if path.resolve() == Path(output).resolve():
        raise UsageError("is both the figure and the output", "Give each its own name", path)
    return rendered(
        draw_stages([each for each in labellings if each.curve]), image_format(path), 150
    )


def _summary(labellings: Sequence[Labelling], counts: _Counts) -> Table:
    rows = []
    for each in labellings:
        for place, stage in enumerate(each.stages or []):
            share = np.nan
            if each.curve:
                name = load_column(each.curve)
                share = float(each.load_at(name, np.array(stage.start_s)) / each.curve[name].max())
            rows.append((*vars(stage).values(), share, counts[each.specimen, place]))
    names = ("specimen", "stage", "start_s", "end_s", "share_of_peak", "hits")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=False))
