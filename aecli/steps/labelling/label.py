"""`label`: adds labels, stages and loads to hits, features or events."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aecli import progress
from aecli.errors import FileName, UsageError, concerning, listing
from aecli.records.meta import Meta
from aecli.records.results import Result
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Table, as_text, concatenate, table_of_rows
from aecli.settings.label import LabelSettings
from aecli.stages.labels import (
    STAGE,
    Labelling,
    contradicted,
    interval_at,
    labelled,
    rows_by_specimen,
    stage_table,
)
from aecli.stages.loading import FROM_CURVE, described, loading_tables, stored_loadings
from aecli.steps.labelling.curves import attach_curves
from aecli.steps.labelling.sources import LabelPlan, plan_labels
from aecli.store.atomic import check_output, replacing
from aecli.store.events import rewrite_hits
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_Counts = Counter[tuple[str, int]]  # hits by specimen and index of its stage, -1 for none


@dataclass(frozen=True)
class Labelled(Result):
    hits: int
    labels: list[str]
    clock_offsets_s: dict[str, float]  # by specimen with a curve
    stages: Table  # specimen, stage, start_s, end_s, start_load_share, hits
    without_stage: int  # hits that have none
    curves: Table  # specimen, peak_load_n and the like, peak_time_s, load_cycles
    loadings: Table  # specimen, loading, description, clock_offset_s, clock_source and the like
    kind: str  # of the file; if it is "events", the counts above are of events


def label(
    source: FileName, output: FileName, settings: LabelSettings = LabelSettings()
) -> Labelled:
    """Give each hit its specimen's labels, its damage stage and its load.

    `source` holds hits, features or events, and `output` is of the same kind with all that it had.
    Labels come from `settings.manifest`. Stages come from `settings.stages` or from a load curve:
    that of `settings.load`, of the manifest's `load` column, of the AE system's own input or of the
    hits' own column.

    A hit outside the stages has the stage "", and one outside the curve the load NaN.
    """
    check_output(output, [source, settings.manifest, settings.stages, settings.load])
    with HitsFile(source) as file, concerning(source), contextlib.ExitStack() as outputs:
        plan = plan_labels(file, settings)
        inputs = [source, *filter(None, [settings.manifest, settings.stages])]
        inputs += dict.fromkeys(plan.load_files.values())
        check_output(output, inputs)
        if settings.figure:
            _check_figure(settings.figure, output, inputs)
        simulated = attach_curves(file, plan)
        labellings = plan.distinct()
        meta = _meta(replace(file.meta, simulated=file.meta.simulated or simulated), plan)
        if settings.figure:
            drawn = _figure(settings.figure, labellings, meta.simulated)
            outputs.enter_context(replacing(settings.figure)).write_bytes(drawn)
        counts: _Counts = Counter()
        batches = _batches(file, plan, meta.labels, counts)
        hits = HitSource(meta, batches, _side_tables(file, plan))
        history = extend_history("label", settings, inputs, file.history)
        # All that can fail comes before the output is in place.
        stages, curves = _stage_table(labellings), _curve_table(labellings)
        renamed = {name: each.specimen for name, each in plan.labellings.items()}
        rows = rewrite_hits(output, file, hits, history, renamed)
    _warn_of_no_stage(labellings, counts)
    if curves and (kept := [name for name in FROM_CURVE if name in meta.labels]):
        log.warning("The curve's %s is left out, as a label has that name.", listing(kept))
    if stages:
        indices = ((each, index) for each in labellings for index in range(len(each.stages or [])))
        stages["hits"] = np.array([counts[each.specimen, index] for each, index in indices])
    loadings = {each.specimen: each.loading for each in labellings if each.loading}
    offsets = {name: each.clock.offset_s for name, each in loadings.items()}
    outside = sum(counts[each.specimen, -1] for each in labellings)
    tests = described(loadings)
    return Labelled(rows, meta.labels, offsets, stages, outside, curves, tests, file.kind)


def _batches(
    file: HitsFile, plan: LabelPlan, labels: Sequence[str], counts: _Counts
) -> Iterator[Hits]:
    """The labelled hits. They are counted into `counts` as they pass."""
    replaced: Counter[str] = Counter()
    with progress.task("Labelling", len(file)) as advance:
        for hits in file.batches():
            table = labelled(hits.table, plan.labellings, labels)
            for name, rows in rows_by_specimen(hits.table).items():
                each = plan.labellings[name]
                replaced += contradicted(hits.table, rows, each.labels)
                if each.stages:
                    indices = interval_at(hits.table["time_s"][rows], each.stages)
                    for index, count in zip(*np.unique(indices, return_counts=True), strict=True):
                        counts[each.specimen, int(index)] += int(count)
                else:  # they may have a stage from earlier
                    earlier = as_text(table[STAGE][rows]) if STAGE in table else np.empty(0, str)
                    counts[each.specimen, -1] += len(rows) - int(np.count_nonzero(earlier))
            yield Hits(table, hits.waveforms)
            advance(len(hits))
    for name, count in replaced.items():
        log.warning(f"The manifest replaces another '{name}' in {count:,} of {len(file):,} hits.")


def _warn_of_no_stage(labellings: Sequence[Labelling], counts: _Counts) -> None:
    staged = {specimen for specimen, index in counts if index >= 0}
    # In a cyclic test, hits before the peak rightly have none.
    staged |= {each.specimen for each in labellings if each.finding and not each.finding.line}
    expected = [each.specimen for each in labellings if each.stages]
    if names := [name for name in expected if name not in staged]:
        log.warning("No hit of %s lies within its stages. Check the clocks.", listing(names))


def _meta(meta: Meta, plan: LabelPlan) -> Meta:
    labels = [*meta.labels, *(name for each in plan.distinct() for name in each.labels)]
    stages = []
    for name, each in plan.labellings.items():
        if each.stages is None:
            earlier = (stage for stage in meta.stages if stage.specimen == name)
            stages += [replace(stage, specimen=each.specimen) for stage in earlier]
        elif each.stages:
            stages += each.stages
            labels.append(STAGE)
    return replace(meta, labels=list(dict.fromkeys(labels)), stages=list(dict.fromkeys(stages)))


def _side_tables(file: HitsFile, plan: LabelPlan) -> dict[str, Table]:
    """The file's side tables, in which each new curve replaces its specimen's earlier one."""
    loadings = {
        plan.labellings[name].specimen if name in plan.labellings else name: loading
        for name, loading in stored_loadings(file.side_table).items()
    }
    loadings |= {each.specimen: each.loading for each in plan.distinct() if each.loading}
    return file.side_tables() | (loading_tables(loadings) if loadings else {})


def _check_figure(path: Path, output: FileName, inputs: Sequence[FileName]) -> None:
    from aecli.report.style import image_format

    check_output(path, inputs)
    image_format(path)
    if path.resolve() == Path(output).resolve():
        raise UsageError("is both the figure and the output", "Give each its own name", path)


def _figure(path: Path, labellings: Sequence[Labelling], simulated: bool) -> bytes:
    from aecli.report.layout import add_title
    from aecli.report.loading import draw_labellings
    from aecli.report.style import image_format, rendered

    figure = draw_labellings(labellings)
    add_title(figure, "Simulated data" if simulated else "")
    return rendered(figure, image_format(path), 150)


def _stage_table(labellings: Sequence[Labelling]) -> Table:
    return concatenate(
        [stage_table(each.stages, each.loading) for each in labellings if each.stages]
    )


def _curve_table(labellings: Sequence[Labelling]) -> Table:
    return table_of_rows(
        {"specimen": each.specimen} | each.loading.peak_facts()
        for each in labellings
        if each.loading and each.loading.peak
    )
