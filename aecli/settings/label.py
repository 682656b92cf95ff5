"""The settings of `label`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from aecli.columns import STAGES
from aecli.errors import UsageError, suggestion
from aecli.settings.acquire import TableSettings
from aecli.settings.base import is_set, setting
from aecli.settings.needs import (
    CURVE,
    DISPLACEMENT,
    LISTED_CURVES,
    LOAD_INPUT,
    TWO_CLOCKS,
    UNSTAGED,
    Need,
)

Control = Literal["auto", "displacement", "load"]
_ALTERNATIVES = (("clock_offset_s", "align_failure"), ("diameter_mm", "area_mm2"))

_OF_THE_RULE = (CURVE, UNSTAGED, Need("with --no-find-stages", lambda given: given.find_stages))


@dataclass(frozen=True, kw_only=True)
class LabelSettings(TableSettings):
    """Give each hit its labels, its damage stage and its load.

    Labels come from a manifest. Stages come from a table, or from a load curve: compaction,
    elastic, yield and post_peak. A curve also gives load_share, time_to_peak_s, cycle and
    load_rising. With the specimen's dimensions, it gives stress_pa and strain too. The offset
    between the press's clock and the AE system's is found from the data. If that fails, label asks
    for it.

    \b
    Example:
      aecli label hits.h5 -o labelled.h5 --manifest manifest.csv --stages stages.csv
      aecli label hits.h5 -o labelled.h5 --load press.csv --figure stages.png
      aecli label hits.h5 -o labelled.h5 --load press.csv --diameter-mm 50 --length-mm 100
      aecli label hits.h5 -o labelled.h5 --load rig.csv --diameter-mm 40 --confining-mpa 75
    """

    headings: ClassVar = {
        "Other sources of the load": "manifest_load load_input displacement_input newtons_per_volt",
        "The test and its stages": (
            "area_mm2 confining_mpa align_failure loading find_stages control tolerance start_s"
        ),
    }

    manifest: Path | None = setting(
        None, "A table with specimen, file and perhaps load. Every other column is a label."
    )
    stages: Path | None = setting(
        None,
        "Stages by hand: a table with specimen, stage, start_s and end_s, in seconds on the AE "
        "clock. They override those of a load curve.",
    )
    load: Path | None = setting(
        None,
        "One specimen's load curve: time, load or stress, and perhaps displacement or strain.",
        excludes=("load_input",),
    )
    manifest_load: bool | None = setting(
        None,
        "Use the curves in the manifest's load column. This is the default, unless you give "
        "--stages.",
        needs=LISTED_CURVES,
        met=(False,),
    )
    load_input: int | None = setting(
        None,
        "The number of the AE system's own input that recorded the load. If there is only one "
        "input and no other source of labels, it is used by default.",
        at_least=0,
    )
    displacement_input: int | None = setting(
        None,
        "The number of the AE system's own input that recorded displacement.",
        at_least=0,
        needs=LOAD_INPUT,
    )
    newtons_per_volt: float | None = setting(
        None,
        "The scale of the load input in N/V. Without it, hits get load_v.",
        above=0,
        needs=LOAD_INPUT,
    )
    diameter_mm: float | None = setting(
        None,
        "The diameter of a round specimen, which turns load into stress. It overrides a manifest.",
        above=0,
        excludes=("area_mm2",),
        needs=CURVE,
    )
    area_mm2: float | None = setting(
        None, "The cross-section of a specimen of any shape, for the stress.", above=0, needs=CURVE
    )
    length_mm: float | None = setting(
        None,
        "The specimen's length, which turns displacement into strain.",
        above=0,
        needs=(CURVE, DISPLACEMENT),
    )
    confining_mpa: float | None = setting(
        None,
        "The confining pressure, or 0 for a uniaxial test. It overrides that in the curve's file.",
        at_least=0,
        needs=CURVE,
        met=(0,),
    )
    clock_offset_s: float | None = setting(
        None,
        "Seconds to add to the curve's times to put them on the AE clock. It is 0 if one trigger "
        "started both systems. By default it is found from the data.",
        excludes=("align_failure",),
        needs=(CURVE, TWO_CLOCKS),
        met=(0,),
    )
    align_failure: bool = setting(
        False, "Find the clock offset even if a config gives one.", needs=CURVE
    )
    loading: Literal["auto", "monotonic", "held", "cyclic"] = setting(
        "auto",
        "The kind of test: one rise to a peak, a load that is held, or cycles. auto decides from "
        "the curve, and stops if two kinds fit.",
        needs=CURVE,
    )
    find_stages: bool = setting(True, "Find the curve's stages. If off, hits still get their load.")
    control: Control = setting(
        "auto",
        "What the press raised at a constant rate. Under load control, stages need a displacement "
        "or strain. auto decides from the curve.",
        needs=_OF_THE_RULE,
    )
    tolerance: float = setting(
        0.01,
        "How far the elastic stage may be from its line, as a share of the peak.",
        above=0,
        at_most=0.2,
        needs=_OF_THE_RULE,
    )
    start_s: dict[str, str] = setting(
        {},
        "Move a stage's start, in seconds on the AE clock: yield=310. yield=none removes it.",
        needs=_OF_THE_RULE,
    )
    figure: Path | None = setting(
        None,
        "Also draw the curve, its segments, its stages and the AE to this .png, .svg or .pdf.",
        needs=CURVE,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.starts_by_hand()

    def with_cells(self, cells: Mapping[str, Any]) -> "LabelSettings":
        """A copy with one specimen's cells of a manifest. They override the config, not flags."""
        flags = self.changed().keys() - self.from_config
        values: dict[str, Any] = {}
        for name, value in cells.items():
            others = next((set(each) - {name} for each in _ALTERNATIVES if name in each), set())
            if not flags & {name, *others}:
                unset = {each: getattr(LabelSettings, each) for each in others if is_set(value)}
                values |= unset | {name: value}
        own = replace(self, **values)
        object.__setattr__(own, "from_config", self.from_config | set(values))
        return own

    def area_m2(self) -> float | None:
        if self.diameter_mm:
            return math.pi / 4 * (self.diameter_mm * 1e-3) * (self.diameter_mm * 1e-3)
        return self.area_mm2 and self.area_mm2 * 1e-6

    def length_m(self) -> float | None:
        return self.length_mm and self.length_mm * 1e-3

    def starts_by_hand(self) -> dict[str, float | None]:
        """`start_s` as numbers, with None for a stage to remove."""
        return {name: _start(name, str(text)) for name, text in self.start_s.items()}


def _start(name: str, text: str) -> float | None:
    if name not in STAGES:
        raise UsageError(f"--start-s knows no stage '{name}'", suggestion(name, STAGES))
    if text.casefold() == "none":
        return None
    try:
        if math.isfinite(start_s := float(text)):
            return start_s
    except ValueError:
        pass
    raise UsageError(f"--start-s {name} cannot be '{text}'", "Give seconds, or none")
