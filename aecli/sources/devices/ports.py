"""Which names are serial ports, and which ports are attached."""

import os
import re
from pathlib import Path

from aecli.errors import FileName
from aecli.settings.acquire import DeviceSettings

_WINDOWS_PORT = re.compile(r"(\\\\\.\\)?COM\d+", re.IGNORECASE)
_POSIX_PORTS = ("/dev/tty", "/dev/cu.", "/dev/pts/", "/dev/serial/")


def is_port(source: FileName, settings: DeviceSettings) -> bool:
    """Whether `source` names a serial port, attached or not, rather than a file."""
    path = Path(source)
    if _WINDOWS_PORT.fullmatch(os.fspath(source).rstrip("\\")):
        return os.name == "nt" or not path.exists()
    if path.exists():
        return path.is_char_device()
    return settings.protocol is not None or path.as_posix().startswith(_POSIX_PORTS)


def attached_ports() -> dict[str, list[str]]:
    """A table of the serial ports that the operating system lists. None of them is opened."""
    from serial.tools.list_ports import comports
    from waveline import SpotWave

    ports, spotwave = sorted(comports()), (SpotWave.VENDOR_ID, SpotWave.PRODUCT_ID)
    return {
        "port": [port.device for port in ports],
        "description": [port.description for port in ports],
        "USB id": ["" if port.vid is None else f"{port.vid:04x}:{port.pid:04x}" for port in ports],
        "protocol": ["spotwave" if (port.vid, port.pid) == spotwave else "" for port in ports],
    }
