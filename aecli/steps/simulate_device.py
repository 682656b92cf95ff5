"""`simulate-device`: a serial device to try `acquire` on."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from aecli.errors import AecliError
from aecli.settings.simulate import SimulateDeviceSettings

log = logging.getLogger(__name__)

_USUAL_RATES_HZ = {"raw": 1e6, "lines": 2e4}


def simulate_device(
    ready: Callable[[str], object], settings: SimulateDeviceSettings = SimulateDeviceSettings()
) -> None:
    """Run a simulated device on a pseudo-terminal, calling `ready` with the name of its port.

    It returns after `duration_s` or, with `once`, after the first recording. It needs POSIX.
    """
    if os.name != "posix":
        finding = "the simulated device needs a pseudo-terminal"
        raise AecliError(finding, "Run it on Linux or in WSL")
    from aecli.simulation import device as simulated

    loop, flags = simulated.signal_loop(settings.seed), f"--protocol {settings.protocol}"
    device: simulated.Device = simulated.SpotWaveDevice(loop)
    if settings.protocol in _USUAL_RATES_HZ:
        rate_hz = settings.sample_rate_hz or _USUAL_RATES_HZ[settings.protocol]
        board = simulated.RawDevice if settings.protocol == "raw" else simulated.LinesDevice
        device = board(loop, rate_hz, settings.channels)
        flags += f" --sample-rate-hz {rate_hz:.10g} --volts-per-count {simulated.VOLTS_PER_COUNT:g}"
        flags += f" --channels {settings.channels}" if settings.channels > 1 else ""
    with simulated.DevicePort(device) as port, _linked(settings.link, port.name):
        log.info("A simulated device is running. Record from it with:")
        log.info("  aecli acquire %s -o simulated.h5 %s --duration-s 3", port.name, flags)
        ready(port.name)
        port.serve(settings.duration_s, once=settings.once)


@contextlib.contextmanager
def _linked(link: Path | None, port: str) -> Iterator[None]:
    if link is None:
        yield
        return
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(port)
    except OSError as error:
        finding = f"cannot be made ({error.strerror})"
        raise AecliError(finding, "Remove it, or give --link another path", link) from error
    try:
        yield
    finally:
        link.unlink(missing_ok=True)
