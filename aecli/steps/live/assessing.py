"""`filter`, `extract` and `predict` on hits as they come, and the alarms that they raise."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from aecli import columns
from aecli.analysis.alarms import APPLICABLE, PREDICTED, Alarms
from aecli.collection.setups import of_hits, require_like_model
from aecli.errors import AecliError, UsageError, suggestion
from aecli.features.extractor import Extractor
from aecli.learning.predictor import PredictionStream, Predictor
from aecli.records.conditions import Comparison, Condition
from aecli.records.examples import Groups
from aecli.records.meta import Meta
from aecli.records.signals import Hits
from aecli.records.tables import Coded, Table, is_text, numbers, take
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.monitor import MonitorSettings
from aecli.settings.needs import FINISHED
from aecli.stages.loading import FROM_CURVE
from aecli.steps.filter import HitFilter
from aecli.steps.live.status import RaisedAlarm
from aecli.store.hits import identified

log = logging.getLogger(__name__)

_OF_A_MODEL = (*PREDICTED, "familiar", APPLICABLE)
_OF_ANY_HIT = (*columns.HIT_FEATURES, *columns.HISTORY_FEATURES, *columns.HIT_COLUMNS)
_FROM_LABEL = ("stage", "load_n", *FROM_CURVE)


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
        self._source, self._settings = source, settings
        self._stream = PredictionStream(predictor) if predictor else None
        self._conditions = alarm_conditions(settings, predictor)
        self._watched = [name for each in self._conditions for name in each.columns]
        self._alarms: dict[str, Alarms] = {}

    @property
    def raised(self) -> list[str]:
        """The conditions whose alarm is on."""
        return list(dict.fromkeys(text for each in self._alarms.values() for text in each.raised))

    def doubt(self, specimen: str) -> str:
        """Why the model cannot judge a specimen's latest hits, or ""."""
        checks = self._stream.checks.get(specimen) if self._stream else None
        return str(checks.abstention) if checks and checks.abstention else ""

    def push(self, hits: Hits) -> tuple[Table, list[RaisedAlarm]]:
        """The features and predictions of the hits that are kept, and the alarms they raise."""
        hits = identified(hits, self._rows)
        self._rows += len(hits)
        if self._filter and not len(hits := self._filter.push(hits)):
            return {}, []
        table = self.extractor.push(hits)
        by_specimen = Coded.of(table["specimen"]).rows_by_name()
        for specimen in by_specimen.keys() - self._alarms.keys():
            self._check(specimen, take(table, by_specimen[specimen]), hits.waveforms is not None)
            self._alarms[specimen] = Alarms(self._conditions, self._settings.hold_s)
        if self._stream:
            table |= self._predictions(self._stream, table, hits)
            _warn_of_abstentions(self._stream)
        if not self._conditions:
            return table, []
        raised, marks = [], np.full(len(hits), "", object)
        needed = ("time_s", APPLICABLE, *self._watched)
        watched = {name: table[name] for name in needed if name in table}
        for specimen, rows in by_specimen.items():
            for alarm in self._alarms[specimen].push(take(watched, rows)):
                raised.append(RaisedAlarm(specimen, alarm.condition, alarm.time_s, alarm.since_s))
                marks[rows[alarm.row]] += f"; {alarm.condition}"
        return table | {"alarm": np.strings.lstrip(marks.astype(str), "; ")}, raised

    def _predictions(self, stream: PredictionStream, table: Table, hits: Hits) -> Table:
        specimen = Coded.of(table["specimen"])
        if stream.predictor.reads == "features":
            specimens = Groups(specimen.names, specimen.codes)
            return stream.push(table, specimens, (), gaps_are_final=hits.waveforms is None)
        rows = np.flatnonzero(hits.waveforms.usable()) if hits.waveforms else np.empty(0, int)
        whole = len(rows) == len(hits)
        waveforms = self.extractor.without_offsets(hits if whole else hits.take(rows)).waveforms
        assert waveforms is not None
        specimens = Groups.of(specimen.names, specimen.codes[rows])
        found = stream.push({"time_s": table["time_s"][rows]}, specimens, [waveforms], False)
        if whole:
            return found
        spread = {}  # a hit without a usable waveform gets no prediction
        for name, values in found.items():
            missing = np.zeros((), values.dtype) if is_text(values) else np.array(np.nan)
            spread[name] = np.full(len(hits), missing)
            spread[name][rows] = values
        return spread

    def _check(self, specimen: str, table: Table, has_waveforms: bool) -> None:
        """Check on a specimen's first hits that they have what the model and the alarms need."""

        def is_absent(name: str) -> bool:
            # With waveforms, a feature that these hits lack can come with later ones.
            measured = columns.is_history(name) or has_waveforms or not columns.is_feature(name)
            return name not in table or not (measured or np.isfinite(table[name]).any())

        for name in self._watched:
            if is_absent(name) and not name.startswith(_OF_A_MODEL):
                known = [each for each in table if not is_absent(each)]
                raise AecliError(f"has no '{name}' to raise an alarm on", suggestion(name, known))
        if self._conditions and self._settings.hold_s and np.isnan(numbers(table, "time_s")).all():
            raise AecliError("has hits without a time, so --hold-s cannot apply", "Give --hold-s 0")
        if self._stream is None:
            return
        if self._stream.predictor.reads == "hits" and not has_waveforms:
            raise AecliError("has no waveforms, which this model reads", "Give a model of features")
        setup = of_hits(self._source, specimen, self.extractor.meta, table)
        require_like_model([setup], self._stream.predictor.model, self._settings.allow_mismatch)


def _warn_of_abstentions(stream: PredictionStream) -> None:
    for specimen, checks in stream.checks.items():
        for time_s, doubt in checks.abstentions:
            when = f" at {time_s:,.1f} s" if np.isfinite(time_s) else ""
            log.warning(
                f"THE MODEL CANNOT JUDGE {specimen}{when}: {doubt}. While that lasts, no "
                "prediction raises an alarm."
            )
        checks.abstentions.clear()


def alarm_conditions(settings: MonitorSettings, predictor: Predictor | None) -> list[Condition]:
    """The alarms' conditions. One on a prediction is refused unless the model can meet it."""
    conditions = [Condition.parse(text) for text in settings.alarm]
    for condition in (c for c in _comparisons(conditions) if c.column.startswith(_OF_A_MODEL)):
        if predictor is None:
            raise UsageError(f"the alarm '{condition}' needs predictions", "Give --model")
        _require_predictable(condition, predictor)
    return conditions


def require_measurable(conditions: Iterable[Condition], labels: Iterable[str]) -> None:
    """Refuse an alarm on a column that no instrument has, without waiting for the first hit."""
    known = (*_OF_ANY_HIT, "noise_rms_v", "cut_short", *labels)
    for condition in _comparisons(conditions):
        name = condition.column.removeprefix(columns.INSTRUMENT)
        if name not in known and not name.startswith((*_OF_A_MODEL, columns.PARTIAL_POWER)):
            finding = f"the alarm '{condition}' names no feature or prediction"
            raise UsageError(finding, suggestion(name, known))
        if columns.is_feature(name):
            _require_same_type(condition, {condition.column: np.zeros(1)})


def _comparisons(conditions: Iterable[Condition]) -> list[Comparison]:
    return [each for condition in conditions for each in condition.comparisons]


def _require_predictable(condition: Comparison, predictor: Predictor) -> None:
    classes, model = predictor.model.classes, predictor.model
    numeric = [f"probability_{name}" for name in classes] or ["predicted_low", "predicted_high"]
    possible = {name: np.zeros(1) for name in ("predicted", *numeric)}
    possible |= {"predicted": np.array(classes)} if classes else {}
    possible |= dict.fromkeys(("familiar", APPLICABLE), np.zeros(1)) if model.reference else {}
    if condition.column not in possible:
        finding = f"the model gives no '{condition.column}' to raise an alarm on"
        raise UsageError(finding, suggestion(condition.column, possible))
    _require_same_type(condition, possible)
    if classes and condition.column == "predicted" and condition.operator in ("==", "!=", "in"):
        for value in condition.values:
            if not Comparison("predicted", "==", (value,)).holds(possible).any():
                raise UsageError(f"the model has no class '{value}'", suggestion(value, classes))


def _require_same_type(condition: Comparison, table: Table) -> None:
    """Refuse a comparison of text with a number."""
    try:
        condition.holds(table)
    except AecliError as error:
        raise UsageError(f"in the alarm '{condition}', {error.finding}", error.remedy) from None


def keep_conditions(settings: FilterSettings) -> list[Condition]:
    """The conditions to apply. A study's config may have some that need a finished test."""
    settings.check({FINISHED: False})
    conditions = []
    for each in map(Condition.parse, settings.keep):
        later = [name for name in each.columns if name in _FROM_LABEL]
        if later and "keep" in settings.from_config:
            log.info(f"The config's '{each}' is left out: {later[0]} is unknown during a test.")
        else:
            conditions.append(each)
    return conditions
