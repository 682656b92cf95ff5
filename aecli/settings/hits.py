"""The settings of `filter` and `extract`."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from aecli.errors import UsageError
from aecli.settings.base import Settings, setting
from aecli.settings.needs import FINISHED, WAVEFORMS


@dataclass(frozen=True, kw_only=True)
class FilterSettings(Settings):
    """Keep the hits that meet conditions, and rename or merge labels.

    A condition may name any column that export shows, or a feature that extract would compute. The
    waveforms, ids, load curve, stages and history are kept. The recent_ features are computed
    again from the hits that are kept.

    \b
    Example:
      aecli filter hits.h5 -o kept.h5 --keep 'counts >= 3' --keep 'clipped == false'
      aecli filter hits.h5 -o kept.h5 --keep 'stage != post_peak' --recode stage:compaction=elastic
    """

    keep: tuple[str, ...] = setting(
        (),
        "Keep the hits that meet this, such as 'counts >= 3' or 'channel in 1,2'. The operators "
        "are < <= == != >= > and in. 'or' joins comparisons. Values are in the column's unit. If "
        "you repeat the flag, all conditions must hold.",
        repeats="CONDITION",
    )
    recode: tuple[str, ...] = setting(
        (),
        "Rename a value of a label, such as stage:compaction=elastic. Values that get one name "
        "are merged, and an empty NEW leaves no value. --keep uses the old names.",
        repeats="NAME:OLD=NEW",
        needs=FINISHED,
    )


_MOST_BANDS = 256
_EDGES_KHZ = (10, 20, 30, 40, 55, 75, 100, 130, 170, 220, 290, 380, 500, 700, 1000)


@dataclass(frozen=True, kw_only=True)
class ExtractSettings(Settings):
    """Compute each hit's features.

    It computes the classic hit features, the OpenAE features and the specimen's recent activity
    (recent_...), in SI units at the sensor. They come from the waveform where it holds the whole
    hit, and otherwise from the instrument, whose values stay as instrument_NAME. All other columns
    are kept; waveforms are not.

    \b
    Example:
      aecli extract core1.hits.h5 -o core1.features.h5
    """

    all_need = (WAVEFORMS,)

    convention: Literal["astm", "vallen", "mistras"] | None = setting(
        None, "Whose definitions of the features to use. By default, the source instrument's."
    )
    band_edges_hz: tuple[float, ...] = setting(
        tuple(1e3 * edge for edge in _EDGES_KHZ),
        "The edges of the adjoining partial-power bands, in Hz.",
        at_least=0,
    )
    fft_samples: int | None = setting(
        None,
        "The length of each FFT in samples, the same for all hits. By default 2048, or 1024 for "
        "mistras.",
        at_least=64,
        at_most=2**16,
    )
    rolloff: float = setting(
        0.95, "The share of the power that lies below the roll-off frequency.", above=0, at_most=1
    )
    evolution_us: float = setting(
        250.0,
        "The time after a hit's start that the evolution features cover, in µs.",
        above=0,
        at_most=1e7,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        edges = self.band_edges_hz
        if not 2 <= len(edges) <= _MOST_BANDS + 1 or any(a >= b for a, b in pairwise(edges)):
            remedy = f"Give 2 to {_MOST_BANDS + 1} rising frequencies, such as 20e3,100e3,200e3"
            raise UsageError("--band-edges-hz does not describe bands", remedy)
        if self.fft_samples and self.fft_samples % 2:
            raise UsageError(f"--fft-samples cannot be {self.fft_samples}", "Give an even number")
