"""A detection's times as numbers of samples."""

from aecli import limits
from aecli.settings.detect_hits import DEFAULT_HDT_US, DEFAULT_PRETRIGGER_US, DetectSettings


class Timing:
    """The times of `settings` at one sample rate. Every attribute is a length in samples."""

    def __init__(self, settings: DetectSettings, rate_hz: float) -> None:
        def samples(microseconds: float | None, default_us: float = 0, least: int = 1) -> int:
            microseconds = default_us if microseconds is None else microseconds
            return max(round(microseconds * 1e-6 * rate_hz), least)

        self.hdt = samples(settings.hdt_us, DEFAULT_HDT_US)
        self.hlt = samples(settings.hlt_us, least=0)
        self.floating_window = samples(settings.floating_window_us)
        self.sta, self.lta = samples(settings.sta_us), samples(settings.lta_us)

        # What is stored around a hit.
        self.pretrigger = samples(settings.pretrigger_us, DEFAULT_PRETRIGGER_US, least=0)
        self.posttrigger, self.shortest_stored = self.hdt, settings.min_samples
        if settings.method == "windows":
            self.pretrigger, self.posttrigger, self.shortest_stored = 0, 0, 1

        most, margins = limits.WAVEFORM_SAMPLES, self.pretrigger + self.hdt
        if settings.method == "floating":
            remedy = "Give a shorter --floating-window-us"
            limits.check(self.floating_window, most, "samples in the floating window", remedy)
        remedy = "Give a shorter --pretrigger-us or --hdt-us"
        limits.check(margins, most // 2, "samples around each hit", remedy)
        # The maximum duration is shortened where the stored waveform would be past the limit.
        self.longest = min(samples(settings.max_duration_us), most - margins)
