"""`label`: hits or features in, the same with labels out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from aecli.errors import AecliError, FileName, UsageError, suggestion
from aecli.records.signals import Hits, HitSource
from aecli.settings.label import LabelSettings
from aecli.sources.manifest import read_manifest, read_stages
from aecli.stages.labels import STAGE, Labelling, labelled, rows_by_specimen
from aecli.store.atomic import check_output
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, HitsKind, write_hits


def label(source: FileName, output: FileName, settings: LabelSettings = LabelSettings()) -> int:
    """Give each hit its specimen's labels and its stage, and return the number of hits."""
    tables = [path for path in (settings.manifest, settings.stages) if path]
    if not tables:
        raise UsageError("there is nothing to label with", "Give --manifest or --stages")
    check_output(output, [source, *tables])
    with HitsFile(source) as file:
        specimens: Counter[str] = Counter()
        for hits in file.batches(["specimen"], waveforms=False):
            specimens.update(list(rows_by_specimen(hits.table)))
        labellings = {name: Labelling(name) for name in specimens}
        meta = replace(file.meta)
        if settings.manifest:
            rows = {row.specimen: row for row in read_manifest(settings.manifest, settings)}
            for name, labelling in labellings.items():
                if name not in rows:
                    finding = f"has no specimen '{name}'"
                    raise AecliError(finding, suggestion(name, rows), settings.manifest)
                labelling.labels = rows[name].labels
                meta.labels = list(dict.fromkeys([*meta.labels, *labelling.labels]))
        if settings.stages:
            stages = sorted(read_stages(settings.stages, settings), key=lambda each: each.start_s)
            for name, labelling in labellings.items():
                labelling.stages = [stage for stage in stages if stage.specimen == name]
            meta.stages = [stage for each in labellings.values() for stage in each.stages or []]
            meta.labels = list(dict.fromkeys([*meta.labels, STAGE]))

        def batches() -> Iterator[Hits]:
            for hits in file.batches():
                yield Hits(labelled(hits.table, labellings), hits.waveforms)

        history = extend_history("label", settings, [source, *tables], file.history)
        labelled_hits = HitSource(meta, batches(), file.side_tables())
        return write_hits(output, cast(HitsKind, file.kind), labelled_hits, history)
