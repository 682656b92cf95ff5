"""The one way from hits to features."""

from collections.abc import Collection
from dataclasses import replace

from aecli.columns import is_history
from aecli.detection.offsets import remove_offsets
from aecli.features.history import HISTORY_INPUTS, History
from aecli.features.measure import HitPicture, picture_hit
from aecli.features.rules import FeatureRules
from aecli.features.table import feature_table
from aecli.records.meta import Meta
from aecli.records.signals import Hits
from aecli.records.tables import Table
from aecli.settings.hits import ExtractSettings


class Extractor:
    """Gives the features of one file's or one live source's hits, batch by batch.

    It remembers each specimen's recent activity, so push every hit once, in time order. The
    result does not depend on how the hits are cut into batches. With `names`, only what those
    columns need is measured, and other features may be left out.
    """

    def __init__(
        self,
        meta: Meta,
        settings: ExtractSettings = ExtractSettings(),
        names: Collection[str] | None = None,
    ) -> None:
        self._rules = FeatureRules.of(meta, settings)
        self.settings = self._rules.as_settings()  # with no default left open
        version = {"rule_version": self._rules.maker.version}
        self.meta = replace(meta, extraction=self.settings.as_dict() | version)  # of the features
        # Fixed windows come by the clock, so their "activity" would only tell the time. Where the
        # clock restarts, the time between hits is unknown.
        has_past = self._rules.method != "windows" and meta.restart_s is None
        self._history = None
        if has_past and (names is None or any(map(is_history, names))):
            self._history, names = History(), names and {*names, *HISTORY_INPUTS}
        self._names = names

    def push(self, hits: Hits) -> Table:
        """The next hits' own columns, their features, and the instrument's values of those."""
        table = self.measure(hits)
        return table | self._history.push(table) if self._history else table

    def measure(self, hits: Hits) -> Table:
        """As `push` without the `recent_…` features, for any hits in any order."""
        return feature_table(self.without_offsets(hits), self._rules, self._names)

    def picture(self, hit: Hits) -> HitPicture | None:
        """The marks and the spectrum of a batch of one hit, or None without a usable waveform."""
        return picture_hit(self.without_offsets(hit), self._rules)

    def without_offsets(self, hits: Hits) -> Hits:
        """The hits as they are measured: with the DC offset of their waveforms removed."""
        return remove_offsets(hits, self.meta.detection)
