"""Which names are serial ports, and which ports are attached."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from aecli.errors import FileName
from aecli.settings.acquire import DeviceSettings

_WINDOWS_PORT = re.compile(r"(\\\\\.\\)?COM\d+", re.IGNORECASE)
_POSIX_PORTS = ("/dev/tty", "/dev/cu.", "/dev/pts/", "/dev/serial/")


@dataclass(frozen=True)
class Port:
    name: str
    description: str
    usb_id: str  # vendor:product, or "" for a port that is not USB
    is_spotwave: bool


def is_port(source: FileName, settings: DeviceSettings) -> bool:
    """Whether `source` names a serial port, attached or not, rather than a file."""
    path = Path(source)
    if _WINDOWS_PORT.fullmatch(os.fspath(source).rstrip("\\")):
        return os.name == "nt" or not path.exists()
    if path.exists():
        return path.is_char_device()
    return settings.protocol is not None or path.as_posix().startswith(_POSIX_PORTS)


def attached_ports() -> list[Port]:
    """The serial ports that the operating system lists. None of them is opened."""
    from serial.tools.list_ports import comports
    from waveline import SpotWave

    return [
        Port(
            found.device,
            found.description,
            "" if found.vid is None else f"{found.vid:04x}:{found.pid:04x}",
            (found.vid, found.pid) == (SpotWave.VENDOR_ID, SpotWave.PRODUCT_ID),
        )
        for found in sorted(comports())
    ]
