"""Settings of `plot`."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from aecli.errors import UsageError
from aecli.settings.base import setting
from aecli.settings.needs import TIMES, Need
from aecli.settings.results import CatalogueSettings

_ANY_HIT = Need("with --hit, which counts all hits of the file", lambda given: given.hit is None)


@dataclass(frozen=True, kw_only=True)
class PlotSettings(CatalogueSettings):
    """Draw a file as PNG, SVG or PDF; give its numbers as CSV.

    The output's extension chooses the format. Each kind of file has these figures, and the first
    that applies is the default.

    \b
      recording    envelope
      hits         clusters, overview, hit, waveforms, noise, and those of features
      features     clusters, distributions, series, correlations, overview, b-value,
                   ra-af, bands, stages, cycles, strains, scatter, catalogue, timing
      events       locations, density, mechanisms, event, hudson, stereonet, shares,
                   beachball, sensitivities, and those of features
      summary      groups, specimens, stages, channels, loads
      selection    selection, comparison, gaps, silhouettes, clusters, correlations,
                   components, split
      model        curves, selection, layers, split
      evaluation   scores, confusion, classes, errors, course, specimens, warnings,
                   importance, inputs, selection, curves, noise, tsne, hits
      predictions  predictions

    \b
    Example:
      aecli plot hits.h5 --kind scatter --x time_s --y amplitude_db --by channel -o hits.png
      aecli plot features.h5 --kind b-value -o b-value.pdf --csv b-value.csv
      aecli plot features.h5 --kind overview --activity counts --twin -o overview.pdf
      aecli plot features/*.h5 --kind overview --by moisture --panels -o groups.pdf
    """

    headings: ClassVar = {
        "Size and axes": "width_mm height_mm dpi letters xlim ylim limits log log_x log_y",
        "Which hits to draw": "specimen channel start_s end_s",
        "Colours and panels": "classes panels_by",
        "For figures over time": "against activity twin bin_s window_hits failure_s",
        "For other kinds": (
            "x y error_bars features hit noise_sweep_db count event azimuth_deg hits "
            "threshold_db threshold_v slope band_edges_hz model"
        ),
    }

    kind: str | None = setting(
        None, "The figure. By default, the first in the list above that uses the flags you gave."
    )
    csv: Path | None = setting(None, "Write the figure's numbers, in SI units, to this file too.")
    dpi: int = setting(
        300,
        "Dots per inch of a PNG, and of the rasterised parts of an SVG or PDF.",
        at_least=50,
        at_most=1200,
    )
    title: str | None = setting(
        None, "The title; '' for none. By default, the specimen, and whether it is simulated."
    )
    width_mm: float | None = setting(
        None,
        "The figure's width, such as 85 for a journal's column. The text keeps its size. By "
        "default, at most 178.",
        at_least=50,
        at_most=600,
    )
    height_mm: float | None = setting(
        None, "The figure's height. By default, what its panels need.", at_least=30, at_most=1000
    )
    letters: bool = setting(False, "Mark the panels (a), (b) and so on.")
    xlim: tuple[float, ...] | None = setting(
        None, "The range of the main horizontal axis, in the unit that it shows."
    )
    ylim: tuple[float, ...] | None = setting(None, "The same for the main vertical axis.")
    limits: dict[str, str] = setting(
        {}, "The range of any axis, named by the first words of its label, such as stress=0,120."
    )
    specimen: str | None = setting(None, "Draw only this specimen.", needs=_ANY_HIT)
    channel: int | None = setting(None, "Draw only this channel.", needs=_ANY_HIT)
    start_s: float | None = setting(None, "Draw from this time on, in s.", needs=_ANY_HIT)
    end_s: float | None = setting(None, "Draw up to this time, in s.", needs=_ANY_HIT)
    keep: tuple[str, ...] = setting(
        (),
        "Draw only the hits that meet this, as in filter. If you repeat the flag, all conditions "
        "must hold.",
        repeats="CONDITION",
        needs=_ANY_HIT,
    )
    x: str | None = setting(None, "For scatter: the horizontal axis's column. By default time_s.")
    y: str | None = setting(None, "The same for the vertical axis. By default amplitude_db.")
    by: str | None = setting(
        None,
        "The label or column to colour by, or 'file'. A number can be cut into ranges at the "
        "values after a colon, as in load_share:0.5,0.8.",
    )
    classes: tuple[str, ...] | None = setting(
        None, "All classes of the study in order, to keep their colours where some are absent."
    )
    panels: bool = setting(
        False,
        "Give each specimen, or each class of --by, its own panel instead of overlaying.",
        excludes=("panels_by",),
    )
    panels_by: str | None = setting(
        None,
        "Give a panel to each class of this label or column. It is written like --by, and is "
        "independent of the colours.",
    )
    against: Literal["time", "strain", "displacement"] = setting(
        "time", "For overview and b-value: the horizontal axis.", needs=TIMES
    )
    activity: Literal["hits", "events", "counts", "energy"] | None = setting(
        None,
        "For overview, cycles and strains: what to add up. By default, the overview has the "
        "rate of events and the total of energy, and the others the total of events.",
    )
    twin: bool = setting(False, "For overview: one panel with three vertical axes.")
    log: bool | None = setting(
        None,
        "For overview, scatter, series and ra-af: logarithmic axes, except for time and decibels. "
        "By default, an axis is logarithmic if a linear one would show only the largest values.",
    )
    log_x: bool | None = setting(None, "For scatter and ra-af: the same for the horizontal axis.")
    log_y: bool | None = setting(None, "For scatter and ra-af: the same for the vertical axis.")
    bin_s: float | None = setting(
        None,
        "For overview: the time that a rate is taken over, in s. By default, about 1/200 of the "
        "test, and longer where hits are few.",
        above=0,
    )
    window_hits: int | None = setting(
        None,
        "For b-value and catalogue: the events in a window. By default, a window of b-value grows "
        "from 50 up to 5,000 events while b stays constant, and one of catalogue has 250 or more.",
        at_least=50,
        needs=TIMES,
    )
    failure_s: float | None = setting(
        None,
        "For catalogue and timing: the time of the failure, in s. By default, the load's largest "
        "drop, or else its peak, or else the moment with the highest event rate.",
    )
    error_bars: Literal["deviation", "interval"] = setting(
        "deviation", "For groups: the standard deviation, or the 95 % interval of the mean."
    )
    features: tuple[str, ...] | None = setting(
        None, "For distributions, series, correlations and groups: the columns to draw."
    )
    hit: int | None = setting(
        None,
        "For hit and noise: its hit_id, or its number in the file from 1. By default, the "
        "strongest hit that is whole and not clipped.",
        at_least=1,
    )
    noise_sweep_db: tuple[float, ...] = setting(
        (0.0, -3.0, -6.0, -9.0),
        "For noise: the signal-to-noise ratios, in dB.",
        at_least=-60,
        at_most=200,
    )
    count: int = setting(12, "For waveforms: how many to draw.", at_least=1, at_most=60)
    event: int | None = setting(
        None,
        "For event and beachball: its number. By default, the strongest that was located, or the "
        "one with the smallest tensor error.",
        at_least=0,
    )
    azimuth_deg: float | None = setting(
        None,
        "For locations and density: turn x and y about z by this angle, anticlockwise, to see a "
        "fault edge on.",
        at_least=-360,
        at_most=360,
    )
    hits: Path | None = setting(
        None,
        "For envelope: the hits to mark. For event: the hits that were located. For split: the "
        "hits or features that were split.",
    )
    threshold_db: float | None = setting(
        None,
        "For envelope: the threshold to draw, in dB re 1 µV. By default, that of --hits.",
        at_least=-60,
        at_most=200,
        excludes=("threshold_v",),
    )
    threshold_v: float | None = setting(None, "The same, in V at the sensor.", above=0)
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
        self.axis_ends()

    def axis_ends(self) -> dict[str, tuple[float, float]]:
        """The limits asked for: by the first words of a label, or by `--xlim` and `--ylim`."""
        given: dict[str, Sequence[Any] | None] = {"--xlim": self.xlim, "--ylim": self.ylim}
        given |= {name: text.strip("()[]").split(",") for name, text in self.limits.items()}
        return {name: _ends(name, ends) for name, ends in given.items() if ends is not None}

    def without(self, names: Iterable[str]) -> "PlotSettings":
        """With these settings back at their defaults."""
        defaults = PlotSettings()
        return self.but(**{name: getattr(defaults, name) for name in names})

    def but(self, **changes: Any) -> "PlotSettings":
        """With these changes, and still knowing which settings came from a config."""
        settings = replace(self, **changes)
        object.__setattr__(settings, "from_config", self.from_config)
        return settings


def _ends(name: str, given: Sequence[Any]) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, given)
        if low != high and math.isfinite(high - low):
            return low, high
    finding = f"the limits {','.join(map(str, given))} of {name} are not an axis's two ends"
    raise UsageError(finding, "Give two different numbers, such as 0,100")
