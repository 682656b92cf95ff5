"""`extract` and `predict` on hits as they come, and the alarms that they raise."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aecli.analysis.alarms import Alarms
from aecli.collection.setups import of_hits, require_like_model
from aecli.columns import is_feature, is_history
from aecli.errors import AecliError, listing, suggestion
from aecli.features.derived import with_unlimited_rates
from aecli.features.extractor import Extractor
from aecli.learning.predictor import Predictor
from aecli.records.conditions import Condition
from aecli.records.meta import Meta
from aecli.records.signals import Hits
from aecli.records.tables import Coded, Table, is_text, numbers, take
from aecli.settings.extract import ExtractSettings
from aecli.settings.monitor import MonitorSettings
from aecli.steps.hit_filter import HitFilter
from aecli.steps.live.conditions import OF_A_MODEL, alarm_conditions
from aecli.store.hits import identified


@dataclass(frozen=True)
class RaisedAlarm:
    specimen: str
    alarm: str  # its condition
    time_s: float
    since_s: float  # the condition has held from then on


class Assessor:
    """Gives each hit its features and its prediction, and watches each specimen's alarms."""

    def __init__(
        self,
        source: Path,
        meta: Meta,
        predictor: Predictor | None,
        settings: MonitorSettings,
        extract: ExtractSettings,
        keep: list[Condition],
    ) -> None:
        self._filter = HitFilter(meta, keep) if keep else None
        self.extractor = Extractor(self._filter.meta if self._filter else meta, extract)
        self._rows = 0
        self._source, self._predictor, self._settings = source, predictor, settings
        self._conditions = alarm_conditions(settings, predictor)
        self._alarms: dict[str, Alarms] = {}

    @property
    def raised(self) -> list[str]:
        """The conditions whose alarm is on."""
        return list(dict.fromkeys(text for each in self._alarms.values() for text in each.raised))

    def push(self, hits: Hits) -> tuple[Table, list[RaisedAlarm]]:
        """The rows of those of the next hits that are kept, and the alarms that they raise."""
        hits = identified(hits, self._rows)
        self._rows += len(hits)
        if self._filter and not len(hits := self._filter.push(hits)):
            return {}, []
        table = self.extractor.push(hits)
        by_specimen = Coded.of(table["specimen"]).rows_by_name()
        for specimen in by_specimen.keys() - self._alarms.keys():
            self._check(specimen, take(table, by_specimen[specimen]), hits.waveforms is not None)
            self._alarms[specimen] = Alarms(self._conditions, self._settings.hold_s)
        if self._predictor:
            table |= self._predictions(self._predictor, table, hits)
        if not self._conditions:
            return table, []
        raised, marks = [], np.full(len(hits), "", object)
        columns = {
            name: table[name]
            for name in ("time_s", *(c.column for c in self._conditions))
            if name in table
        }
        for specimen, rows in by_specimen.items():
            for alarm in self._alarms[specimen].push(take(columns, rows)):
                raised.append(RaisedAlarm(specimen, alarm.condition, alarm.time_s, alarm.since_s))
                marks[rows[alarm.row]] += f"; {alarm.condition}"
        return table | {"alarm": np.strings.lstrip(marks.astype(str), "; ")}, raised

    def _predictions(self, predictor: Predictor, table: Table, hits: Hits) -> Table:
        if predictor.reads == "features":
            is_schema_1 = predictor.model.reference is None
            return predictor.predict(with_unlimited_rates(table, table) if is_schema_1 else table)
        rows = np.flatnonzero(hits.waveforms.usable()) if hits.waveforms else np.empty(0, int)
        whole = len(rows) == len(hits)
        waveforms = self.extractor.without_offsets(hits if whole else hits.take(rows)).waveforms
        assert waveforms is not None
        found = predictor.predict(table, [waveforms])
        if whole:
            return found
        spread = {
            name: np.full(len(hits), "" if is_text(x) else np.nan, x.dtype if is_text(x) else float)
            for name, x in found.items()
        }
        for name, values in found.items():
            spread[name][rows] = values
        return spread

    def _check(self, specimen: str, table: Table, has_waveforms: bool) -> None:
        """Refuse, at a specimen's first hits, a model or an alarm that its hits cannot serve."""

        def is_absent(name: str) -> bool:
            # With waveforms, a feature that these hits lack can come with later ones.
            measured = is_history(name) or has_waveforms or not is_feature(name)
            return name not in table or not (measured or np.isfinite(table[name]).any())

        for name in (condition.column for condition in self._conditions):
            if is_absent(name) and not name.startswith(OF_A_MODEL):
                known = [each for each in table if not is_absent(each)]
                raise AecliError(f"has no '{name}' to raise an alarm on", suggestion(name, known))
        if self._conditions and self._settings.hold_s and np.isnan(numbers(table, "time_s")).all():
            raise AecliError("has hits without a time, so no alarm can be held", "Give --hold-s 0")
        if (predictor := self._predictor) is None:
            return
        absent = [name for name in predictor.inputs if is_absent(name)]
        if set(absent) - set(table) or 2 * len(absent) > len(predictor.inputs):
            finding = f"has no value for the model's input {listing(absent)}"
            raise AecliError(finding, "Train the model on data from the same kind of source")
        if predictor.reads == "hits" and not has_waveforms:
            raise AecliError("has no waveforms, which this model reads", "Give a model of features")
        setup = of_hits(self._source, specimen, self.extractor.meta, table)
        require_like_model([setup], predictor.model.conditions, self._settings.allow_mismatch)
