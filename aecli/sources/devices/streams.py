"""What the protocols share: the count of losses, and the pieces that a port sends unasked."""

from collections.abc import Iterator

from aecli.records.signals import Findings
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Link
from aecli.sources.scale import sample_rate

_PAUSE_S = 1.0  # beyond the time of two samples


class Losses:
    """What a device has lost, counted on the port's thread and read on another."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def count(self, name: str, count: int = 1) -> None:
        if count > 0:
            self._counts[name] = self._counts.get(name, 0) + count

    def forget(self) -> None:
        self._counts = {}

    def findings(self) -> Findings:
        return Findings(self._counts.copy())


def port_pieces(link: Link, settings: AcquireSettings, losses: Losses) -> Iterator[bytes]:
    """What a device sends unasked. It has no clock, so a pause is all that shows of a gap."""
    longest_s = _PAUSE_S + 2 / sample_rate(settings)
    started = paused = False
    while True:
        if piece := link.block():
            losses.count("pauses", int(paused))
            started, paused = True, False
        else:
            paused = started and link.quiet_s > longest_s
        yield piece
