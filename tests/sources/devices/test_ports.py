import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from aecli.settings.acquire import DeviceSettings
from aecli.sources.devices.ports import is_port


@pytest.mark.parametrize("name", ["COM3", "com12", r"\\.\COM12"])
def test_windows_names_are_ports(name):
    assert is_port(name, DeviceSettings())


def test_files_are_not_ports(tmp_path):
    (file := tmp_path / "COM3").write_text("1")
    assert not is_port(file, DeviceSettings(protocol="raw"))
    assert not is_port(tmp_path, DeviceSettings())
    assert not is_port(tmp_path / "missing.wav", DeviceSettings())
    assert not is_port("/dev/shm/missing.wav", DeviceSettings())
    assert is_port(tmp_path / "unplugged", DeviceSettings(protocol="raw"))


def test_list_ports(aecli, monkeypatch):
    monkeypatch.setattr(list_ports, "comports", list)
    assert "No serial port" in aecli("acquire", "--list-ports").out
    spotwave, other = ListPortInfo("COM7", True), ListPortInfo("COM1", True)
    spotwave.vid, spotwave.pid = 0x2291, 0x0110
    monkeypatch.setattr(list_ports, "comports", lambda: [spotwave, other])
    first, second = aecli("acquire", "--list-ports").out.splitlines()[-2:]
    assert first.split() == ["COM1", "n/a"]
    assert second.split() == ["COM7", "n/a", "2291:0110", "spotwave"]
