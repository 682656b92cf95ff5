"""Everything but the hit itself that decides its features: the maker's rules and the settings."""

from dataclasses import dataclass

from aecli.records.meta import Convention, Meta
from aecli.settings.detect_hits import Method
from aecli.settings.hits import ExtractSettings


@dataclass(frozen=True)
class MakerRules:
    """Where the makers' definitions differ. The defaults are ASTM E1316's."""

    version: int = 1  # raise it when a value changes, so that a model trained before notices
    must_exceed: bool = False  # a sample that equals the threshold does not cross it
    ones_complement: bool = False  # a negative sample's magnitude is one count less
    starts_at_trigger: bool = False  # even if the stored sample there lies below the threshold
    energy_lag: int = 0  # samples from the first crossing to the start of the energies
    energy_runs_on: bool = False  # for the hit definition time after the last crossing
    counts_half_cycles: bool = False  # those of either sign that reach the threshold, halved
    record_spectrum: bool = False  # Hamming blocks over the record, not the hit
    magnitude_centroid: bool = False
    shares_of_bands: bool = False  # partial powers are shares of all bands, not of all power
    pads_with_zeros: bool = False  # where the pre-trigger was not yet filled
    fft_samples: int = 2048


MAKERS: dict[Convention, MakerRules] = {
    "astm": MakerRules(),
    "vallen": MakerRules(must_exceed=True, starts_at_trigger=True, energy_runs_on=True),
    # Fitted to the files of three systems, not taken from a manual.
    "mistras": MakerRules(
        version=2,
        ones_complement=True,
        energy_lag=2,
        counts_half_cycles=True,
        record_spectrum=True,
        magnitude_centroid=True,
        shares_of_bands=True,
        pads_with_zeros=True,
        fft_samples=1024,
    ),
}


@dataclass(frozen=True)
class FeatureRules:
    """The settings of `extract` with no default left open, and how the hits were cut."""

    convention: Convention
    fft_samples: int
    band_edges_hz: tuple[float, ...]
    rolloff: float
    evolution_us: float
    hdt_s: float | None
    method: Method | None = None  # of detect-hits; None if the instrument cut the hits

    @classmethod
    def of(cls, meta: Meta, settings: ExtractSettings = ExtractSettings()) -> "FeatureRules":
        convention = settings.convention or meta.convention
        return cls(
            convention,
            settings.fft_samples or MAKERS[convention].fft_samples,
            settings.band_edges_hz,
            settings.rolloff,
            settings.evolution_us,
            meta.hdt_s,
            meta.detection.method if meta.detection else None,
        )

    def as_settings(self) -> ExtractSettings:
        return ExtractSettings(
            convention=self.convention,
            fft_samples=self.fft_samples,
            band_edges_hz=self.band_edges_hz,
            rolloff=self.rolloff,
            evolution_us=self.evolution_us,
        )

    @property
    def maker(self) -> MakerRules:
        return MAKERS[self.convention]
