"""What `summarize` finds. docs/summary.md defines the columns."""

from dataclasses import dataclass, field

from aecli.records.results import Result
from aecli.records.tables import Table

LEFT_OUT = "left_out"  # marks a specimen that is not in the summary; its finding says why
MINOR = "clipped_hits"  # this flags no specimen, since a few hits clip in nearly every test

# The column that holds the error of each quantity that has one.
ERRORS = {
    "b_value": "b_error",
    "b_positive": "b_positive_error",
    "fault_strike_deg": "fault_strike_error_deg",
    "fault_dip_deg": "fault_dip_error_deg",
    "fault_thickness_m": "fault_thickness_error_m",
    "correlation_dimension": "correlation_dimension_error",
}


@dataclass(frozen=True)
class Summary(Result):
    """A study in tables. A number that cannot be computed is NaN, and `notes` says why."""

    specimens: Table  # a row per specimen: `specimen`, its labels, then the quantities
    stages: Table  # a row per specimen and stage; empty without stages
    labels: list[str]  # the columns of `specimens` that are labels
    by: str = ""  # the label whose groups are compared
    # The rows that are compared: `specimen`, the label `by` and the quantities. A specimen has
    # several if the label changes during its test.
    members: Table = field(default_factory=dict)
    # A row per quantity and group: quantity, group, specimens, mean, standard_deviation,
    # interval_low, interval_high (95 %, of the mean).
    groups: Table = field(default_factory=dict)
    # A row per quantity: quantity, test, specimens, effect_size (ω²), p_value, p_corrected, note.
    comparisons: Table = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # whole sentences
    checks: Table = field(default_factory=dict)  # a row per finding: specimen, check, finding
    channels: Table = field(default_factory=dict)  # a row per specimen and channel
    # Each load curve up to its peak, scaled to 0..1: specimen, travel_share, load_share.
    shapes: Table = field(default_factory=dict)

    def shown(self) -> dict[str, object]:
        names = ("specimens", "stages", "by", "groups", "comparisons", "checks")
        return {name: getattr(self, name) for name in names} | {
            "flagged": self.flagged(),
            "notes": len(self.notes) or None,
        }

    def flagged(self) -> list[str]:
        """The specimens with a finding other than a few clipped hits."""
        rows = zip(self.checks.get("specimen", ()), self.checks.get("check", ()), strict=True)
        return list(dict.fromkeys(str(n) for n, check in rows if check not in (LEFT_OUT, MINOR)))
