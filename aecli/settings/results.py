"""The settings of `summarize`, `view` and `export`."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Literal

from aecli.errors import UsageError
from aecli.settings.base import Settings, setting
from aecli.settings.needs import (
    AMPLITUDES,
    PEAK_FREQUENCIES,
    RA_AND_AF,
    TABLE_OUTPUT,
    UNGROUPED,
    Need,
)
from aecli.settings.study import ReportSettings

_MOST_BAND_EDGES = 30
_FIGURES = Need("without --figures", lambda given: given.figures)
PLACES = Need("without located events")


@dataclass(frozen=True, kw_only=True)
class CatalogueSettings(Settings):
    """What `summarize` and `plot` need to count events and to take their statistics."""

    headings: ClassVar = {
        "Events and their statistics": "event_window_us completeness_db dimension_range_mm"
    }

    event_window_us: float | None = setting(
        None,
        "Where hits have no event numbers, those of different channels within this many µs are one "
        "event. By default 100; give the specimen's longest travel time.",
        at_least=0.1,
        at_most=1e6,
        needs=UNGROUPED,
    )
    completeness_db: float | None = setting(
        None,
        "Mc, the lowest amplitude that b-values count, in dB. By default, it is found.",
        at_least=-60,
        at_most=200,
        needs=AMPLITUDES,
    )
    dimension_range_mm: tuple[float, ...] | None = setting(
        None,
        "The distances FROM,TO over which the correlation dimension is taken, in mm. By default, "
        "they follow each specimen's location error and the size of its cloud.",
        above=0,
        needs=PLACES,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (ends := self.dimension_range_mm) and not (len(ends) == 2 and 1.5 * ends[0] <= ends[1]):
            remedy = "Give two distances, the second at least 1.5 times the first, such as 2,10"
            raise UsageError("--dimension-range-mm is not a valid range", remedy)

    @property
    def event_window_s(self) -> float | None:
        return self.event_window_us and self.event_window_us / 1e6


@dataclass(frozen=True, kw_only=True)
class SummarizeSettings(CatalogueSettings, ReportSettings):
    """Make a table of the specimens, and compare their groups.

    Each specimen, and each stage within it, gets its totals, rates, b-value, tensile and band
    shares, and from its load curve the peak, the modulus and the stage boundaries. Located
    events add the fault and the correlation dimension. Specimens that are unlike the others are
    named. aecli export writes the specimens, and with --table the stages, groups, comparisons,
    channels or checks.

    \b
    Example:
      aecli summarize features/*.h5 -o summary.h5 --by rock --report study.html
      aecli export summary.h5 -o stages.csv --table stages
    """

    headings: ClassVar = {
        "RA–AF and bands": "slope band_edges_hz",
        "Set by a study": "views left_out",
    }

    by: str | None = setting(
        None,
        "The label whose groups to compare, such as rock or stage. In the statistical tests, each "
        "specimen counts once.",
    )
    report: Path | None = setting(
        None, "Also write the tables and each specimen's figures to this .html page."
    )
    figures: Path | None = setting(None, "Also save each figure of the report in this folder.")
    figure_format: Literal["png", "svg", "pdf"] = setting(
        "pdf", "The format of those figures.", needs=_FIGURES
    )
    views: Path | None = setting(
        None,
        "Link the report to the pages that make view writes in this folder. A study sets this "
        "itself.",
        needs=Need("without --report", lambda given: given.report),
    )
    slope: float = setting(
        10.0,
        "Hits above the line AF = slope × RA count as tensile. In kHz per ms/V; published values "
        "run from 1 to 200.",
        above=0,
        at_most=1e6,
        needs=RA_AND_AF,
    )
    band_edges_hz: tuple[float, ...] | None = setting(
        None,
        "Where one band of peak frequency ends and the next begins, in Hz. By default, up to six "
        "equal bands.",
        above=0,
        needs=PEAK_FREQUENCIES,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        edges = self.band_edges_hz or ()
        if len(edges) > _MOST_BAND_EDGES or any(low >= high for low, high in pairwise(edges)):
            remedy = f"Give at most {_MOST_BAND_EDGES} edges, in rising order"
            raise UsageError("--band-edges-hz gives no bands", remedy)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise UsageError("is not a name for an HTML page", "End it in .html", self.report)


@dataclass(frozen=True, kw_only=True)
class ViewSettings(ReportSettings):
    """Write a page on which to explore a test or a study.

    It is one HTML file, and needs no server and no network. Drag a box in any panel to get those
    hits as a condition for filter, and click a hit for its values and its waveform.

    \b
    Example:
      aecli view labelled.h5 -o specimen.html
    """

    columns: tuple[str, ...] = setting(
        (),
        "Columns that the page must offer. By default it has as many as fit, starting with the "
        "usual ones.",
    )


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    """Write a table as CSV or Parquet, or samples as WAV, FLAC or NumPy.

    The output's extension chooses the format. Tables are in SI units, with a row per hit, event,
    specimen or feature. A recording's .wav keeps the samples and notes their scale, and its .npy
    holds volts at the sensor. The .npy of hits has a row of volts per hit, padded with NaN, and
    their .npz has each hit's time and sample rate too. Events also go to ParaView, as .vtp.

    \b
    Example:
      aecli export features.h5 -o features.csv
      aecli export hits.h5 -o waveforms.npy
      aecli export hits.h5 -o load.csv --table load
      aecli export recording.h5 -o recording.wav
    """

    table: str | None = setting(
        None,
        "Write another of the file's tables: load or waveforms of hits, or stages of a summary, "
        "for example. aecli info lists them.",
        needs=TABLE_OUTPUT,
    )
