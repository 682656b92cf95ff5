"""The one way from hits to features."""

from dataclasses import replace

from aecli.detection.offsets import without_offsets
from aecli.features.measure import HitPicture, Recipe, picture_hit
from aecli.features.table import feature_table
from aecli.records.signals import Hits, Meta
from aecli.records.tables import Table
from aecli.settings.extract import ExtractSettings


class Extractor:
    """Gives the features of one file's or one live source's hits, batch by batch.

    It remembers each specimen's recent activity, so push every hit once, in time order. The
    result does not depend on how the hits are cut into batches.
    """

    def __init__(self, meta: Meta, settings: ExtractSettings = ExtractSettings()) -> None:
        self._source_meta = meta
        self._recipe = Recipe.of(meta, settings)
        self.settings = self._recipe.as_settings()  # with no default left open
        self.meta = replace(meta, extraction=self.settings.as_dict())  # of the features file

    def push(self, hits: Hits) -> Table:
        """The next hits' own columns, their features, and the instrument's values of those."""
        return self.measure(hits)

    def measure(self, hits: Hits) -> Table:
        """As `push` without the `recent_…` features, for any hits in any order."""
        return feature_table(self.without_offsets(hits), self._recipe)

    def picture(self, hit: Hits) -> HitPicture | None:
        """The marks and the spectrum of a batch of one hit, or None without a usable waveform."""
        return picture_hit(self.without_offsets(hit), self._recipe)

    def without_offsets(self, hits: Hits) -> Hits:
        """The hits as they are measured: with the DC offset of their waveforms removed."""
        (centred,) = without_offsets([hits], self._source_meta, quiet=True)
        return centred
