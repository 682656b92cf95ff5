"""Where the makers' definitions of the features differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    """The defaults are ASTM E1316's."""

    starts_at_trigger: bool = False  # even if the stored sample there lies below the threshold
    energy_runs_on: bool = False  # for the hit definition time after the last crossing
    counts_both_signs: bool = False  # and halves the sum
    record_spectrum: bool = False  # Hamming blocks over the record; centroid by magnitude
    pads_with_zeros: bool = False  # where the pre-trigger was not yet filled


CONVENTIONS = {
    "astm": Convention(),
    "vallen": Convention(starts_at_trigger=True, energy_runs_on=True),
    "mistras": Convention(counts_both_signs=True, record_spectrum=True, pads_with_zeros=True),
}
