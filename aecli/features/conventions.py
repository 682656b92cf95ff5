"""Where the makers' definitions of the features differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    """The defaults are ASTM E1316's."""

    must_exceed: bool = False  # a sample that equals the threshold does not cross it
    starts_at_trigger: bool = False  # even if the stored sample there lies below the threshold
    energy_runs_on: bool = False  # for the hit definition time after the last crossing
    counts_both_signs: bool = False  # and halves the sum
    record_spectrum: bool = False  # Hamming blocks over the record, not the hit
    magnitude_centroid: bool = False
    shares_of_bands: bool = False  # partial powers are shares of all bands, not of all power
    pads_with_zeros: bool = False  # where the pre-trigger was not yet filled
    fft_samples: int = 2048


CONVENTIONS = {
    "astm": Convention(),
    "vallen": Convention(must_exceed=True, starts_at_trigger=True, energy_runs_on=True),
    "mistras": Convention(
        counts_both_signs=True,
        record_spectrum=True,
        magnitude_centroid=True,
        shares_of_bands=True,
        pads_with_zeros=True,
        fft_samples=1024,
    ),
}
