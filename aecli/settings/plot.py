"""Settings of `plot`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aecli.errors import UsageError
from aecli.settings.base import Settings, setting

FigureKind = Literal[
    "envelope",
    "overview",
    "hit",
    "distributions",
    "correlations",
    "b-value",
    "ra-af",
    "bands",
    "selection",
    "comparison",
    "curves",
    "scores",
    "confusion",
    "classes",
    "specimens",
    "inputs",
    "noise",
    "tsne",
    "predictions",
]


@dataclass(frozen=True, kw_only=True)
class PlotSettings(Settings):
    kind: FigureKind | None = setting(None, "The figure. By default, the file's natural one.")
    csv: Path | None = setting(None, "Write the figure's numbers, in SI units, to this file too.")
    dpi: int = setting(
        300, "Dots per inch of a PNG, and of dense layers elsewhere.", at_least=50, at_most=1200
    )
    title: str | None = setting(
        None, "The title; '' for none. By default, the specimen, and whether it is simulated."
    )
    specimen: str | None = setting(None, "Draw only this specimen.")
    channel: int | None = setting(None, "Draw only this channel.")
    start_s: float | None = setting(None, "Draw from this time on, in s.")
    end_s: float | None = setting(None, "Draw up to this time, in s.")
    target: str | None = setting(
        None, "The label or column that gives the classes. By default stage, or else a label."
    )
    classes: tuple[str, ...] | None = setting(
        None, "All classes of the study in order, to keep their colours where some are absent."
    )
    features: tuple[str, ...] | None = setting(
        None, "For distributions and correlations: the columns. By default, every AE feature."
    )
    hit: int | None = setting(
        None,
        "For hit: its number in the file, from 1. By default, the strongest intact.",
        at_least=1,
    )
    hits: Path | None = setting(None, "For envelope: a file of the recording's hits, to mark.")
    threshold_db: float | None = setting(
        None,
        "For envelope: the threshold to draw, in dB re 1 µV. By default, that of --hits.",
        at_least=-60,
        at_most=200,
        excludes=("threshold_v",),
    )
    threshold_v: float | None = setting(None, "The same, in V at the sensor.", above=0)
    bin_s: float | None = setting(
        None, "For overview: the bin of the hit rate, in s. By default, up to 250 bins.", above=0
    )
    window_hits: int | None = setting(
        None, "For b-value: hits in a window. By default a twentieth, or 50.", at_least=50
    )
    completeness_db: float | None = setting(
        None,
        "For b-value: the lowest amplitude to count, in dB. By default, the most common.",
        at_least=-60,
        at_most=200,
    )
    slope: float | None = setting(
        None, "For ra-af: draw the line of this slope, in kHz per ms/V.", above=0, at_most=1e6
    )
    band_edges_hz: tuple[float, ...] | None = setting(
        None, "For bands: where one band ends and the next begins, in Hz.", above=0
    )
    model: str | None = setting(
        None, "For an evaluation of several models: the one to draw. By default, the first."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start_s is not None and self.end_s is not None and self.end_s <= self.start_s:
            raise UsageError("--end-s is not after --start-s", "Give a later end")
