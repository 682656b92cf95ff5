"""The column names that aecli gives a meaning. docs/features.md defines the features."""

from itertools import pairwise

# Where and how a hit was recorded. Never model inputs unless named.
IDENTITY = ("hit_id", "specimen", "channel", "time_s")  # every table of hits has these
HIT_COLUMNS = (*IDENTITY, "threshold_v", "clipped", "timeout")

# The length of a hit that detect-hits cut. Its stored waveform is longer.
HIT_SAMPLES = "hit_samples"

# How the instrument was set: the samples before the trigger, and those of the whole record.
PRETRIGGER_SAMPLES, RECORD_SAMPLES = "pretrigger_samples", "record_samples"

# The threshold at which the instrument recorded a hit that detect-hits has searched again. Weaker
# hits are missing, however low the new threshold is.
RECORDED_THRESHOLD = "recorded_threshold_v"

# For a hit that detect-hits found in a record with no clock: its time since that record's trigger.
TRIGGER_OFFSET = "trigger_offset_s"

# The time of a waveform's first sample on the test's clock, from which aic_onset_s counts.
RECORD_START = "record_start_s"

PICK_COLUMNS = ("onset_time_s", "onset_error_s", "first_motion_v")

CLASSIC_FEATURES = (
    "amplitude_db",
    "rise_time_s",
    "duration_s",
    "counts",
    "counts_to_peak",
    "marse_vs",
    "signal_strength_vs",
    "absolute_energy_aj",
    "arrival_s",
    "ra_s_per_v",
    "average_frequency_hz",
    "initiation_frequency_hz",
    "reverberation_frequency_hz",
    "weighted_peak_frequency_hz",
    "aic_onset_s",
)

OPENAE_FEATURES = (
    "peak_amplitude_v",
    "rms_v",
    "energy_v2s",
    "skewness",
    "kurtosis",
    "zero_crossing_rate_hz",
    "crest_factor",
    "impulse_factor",
    "shape_factor",
    "clearance_factor",
    "peak_frequency_hz",
    "spectral_centroid_hz",
    "spectral_variance_hz2",
    "spectral_skewness",
    "spectral_kurtosis",
    "spectral_rolloff_hz",
    "spectral_entropy",
    "spectral_flatness",
)

# OpenAE's nineteenth feature has a column per band: partial_power_100k_200k.
PARTIAL_POWER = "partial_power_"

# How a hit's level and spectrum change from its start.
EVOLUTION_EDGES_KHZ = (10, 40, 70, 100, 140, 200, 300, 500, 1000)
EVOLUTION_FEATURES = (
    "background_db",
    "precursor_db",
    *(f"level_{window}_db" for window in (1, 2, 3, 4)),
    *(
        f"{part}_{low}k_{high}k_db"
        for part in ("onset", "coda")
        for low, high in pairwise(EVOLUTION_EDGES_KHZ)
    ),
)

# A waveform's shape: the octaves of its first samples, counted down from the Nyquist limit.
SHAPE_WINDOWS = (32, 64, 128, 256, 512)
SHAPE_FEATURES = tuple(
    f"first_{samples}_octave_{octave}_db"
    for samples in SHAPE_WINDOWS
    for octave in range(1, samples.bit_length() - 1)
)

# Only of waveforms without a threshold: levels after the onset, and third-octave bands.
ENVELOPE_FEATURES = tuple(f"envelope_{window:02}_db" for window in range(1, 13))
BAND_FEATURES = tuple(f"band_{band:02}_db" for band in range(1, 37))

_OF_ALL_WAVEFORMS = CLASSIC_FEATURES + OPENAE_FEATURES + EVOLUTION_FEATURES + SHAPE_FEATURES
HIT_FEATURES = _OF_ALL_WAVEFORMS + ENVELOPE_FEATURES + BAND_FEATURES

# The history features describe the specimen's activity up to a hit: recent_30_rate_hz is the
# rate of the last 30 events. The first group gives their number, timing and highest amplitude.
ACTIVITY_FEATURES = (
    "recent_events",
    "recent_3_rate_hz",
    "recent_10_rate_hz",
    "recent_30_rate_hz",
    "recent_10_rate_ratio",
    "recent_100_span_s",
    "recent_longest_gap_s",
    "recent_highest_amplitude_db",
)
HISTORY_FEATURES = (
    *ACTIVITY_FEATURES,
    "recent_gap_s",
    "recent_100_gap_variation",
    "recent_total_energy_aj",
    "recent_30_energy_aj",
    "recent_30_energy_share",
    "recent_30_amplitude_db",
    "recent_30_duration_s",
    "recent_30_centroid_hz",
    "recent_b_value",
    "recent_30_spread_db",
    "recent_variance_ratio",
    "recent_30_autocorrelation",
    "recent_autocorrelation_rise",
)
HISTORY_REACH_HITS = 200  # their longest window, in events: that of the b-value
_NAMED_FEATURES = frozenset(HIT_FEATURES + HISTORY_FEATURES)

# These describe the set-up more than the specimen. The first two count from the start of the
# record, so they measure the pre-trigger. The last is the background noise.
_OF_THE_SETUP = frozenset({"arrival_s", "aic_onset_s", "background_db"})

# In a features file, the instrument's own value of a feature: instrument_counts.
INSTRUMENT = "instrument_"

# The damage stages of a load curve, in their order.
STAGES = ("compaction", "elastic", "yield", "post_peak")


def is_feature(column: str) -> bool:
    """Whether `column` is a feature: of the hit itself, or of the activity before it."""
    return column in _NAMED_FEATURES or column.startswith(PARTIAL_POWER)


def is_history(column: str) -> bool:
    return column in HISTORY_FEATURES


def is_default_input(column: str) -> bool:
    """Whether a model may take this column without its being named."""
    return is_feature(column) and column not in _OF_THE_SETUP
