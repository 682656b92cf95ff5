import pytest

from aecli.store.files import StoredFile
from tests.devices import PATIENT, needs_posix, running

pytestmark = needs_posix


@pytest.mark.parametrize(
    ("protocol", "kind"), [("raw", "recording"), ("lines", "recording"), ("spotwave", "hits")]
)
def test_the_suggested_command_records_simulated_data(aecli, tmp_path, monkeypatch, protocol, kind):
    monkeypatch.chdir(tmp_path)
    link = tmp_path / "port"
    with running("simulate-device", "--protocol", protocol, "--once", "--link", link) as device:
        assert device.stdout.readline().strip() == str(link.readlink())
        device.stderr.readline()
        _, *suggested = device.stderr.readline().split()
        aecli(*suggested, "--duration-s", 1, *PATIENT)
        assert device.wait(120) == 0
    assert not link.is_symlink()
    with StoredFile(tmp_path / "simulated.h5") as file:
        assert file.simulated and file.kind == kind


def test_it_ends_on_time_and_replaces_nothing(aecli, tmp_path):
    assert aecli("simulate-device", "--duration-s", 0.01).out.startswith("/dev/")
    (taken := tmp_path / "notes").write_text("mine")
    assert "cannot be made" in aecli("simulate-device", "--link", taken, code=1).err
    assert taken.read_text() == "mine"
