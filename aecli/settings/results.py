"""The settings of `summarize`, `view` and `export`."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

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


def check_dimension_range(range_mm: tuple[float, ...] | None) -> None:
    if range_mm is not None and not (len(range_mm) == 2 and 1.5 * range_mm[0] <= range_mm[1]):
        remedy = "Give two distances, the second at least 1.5 times the first, such as 2,10"
        raise UsageError("--dimension-range-mm is no range", remedy)


@dataclass(frozen=True, kw_only=True)
class SummarizeSettings(ReportSettings):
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

    by: str | None = setting(
        None, "The label whose groups to compare, such as rock or stage. Tests count specimens."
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
        "Link the report to the pages that make view writes in this folder. A study gives it.",
        needs=Need("without --report", lambda given: given.report),
    )
    completeness_db: float | None = setting(
        None,
        "The lowest amplitude that b-values count, in dB. By default, it is found for each row.",
        at_least=-60,
        at_most=200,
        needs=AMPLITUDES,
    )
    event_window_s: float | None = setting(
        None,
        "For b-values of hits without event numbers: those of different channels within this time "
        "are one event, in s. By default 100 µs; give the specimen's longest travel time.",
        above=0,
        at_most=1,
        needs=UNGROUPED,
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
    dimension_range_mm: tuple[float, ...] | None = setting(
        None,
        "The distances FROM,TO over which the correlation dimension is taken, in mm. By default, "
        "they follow each specimen's location error and the size of its cloud.",
        above=0,
        needs=PLACES,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_dimension_range(self.dimension_range_mm)
        edges = self.band_edges_hz or ()
        if len(edges) > _MOST_BAND_EDGES or any(low >= high for low, high in pairwise(edges)):
            remedy = f"Give at most {_MOST_BAND_EDGES} edges, in rising order"
            raise UsageError("--band-edges-hz gives no bands", remedy)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise UsageError("is no name for a page", "End it in .html", self.report)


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
        (), "Columns that the page must offer. By default it has as many as fit, the usual first."
    )


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    """Write a table as CSV or Parquet, or samples as WAV, FLAC or NumPy.

    The output's ending chooses the format. Tables are in SI units, with a row per hit, event,
    specimen or feature. A recording's .wav keeps the samples and notes their scale, and its .npy
    holds volts at the sensor. The .npy of hits has a row of volts per hit, filled up with NaN, and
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
