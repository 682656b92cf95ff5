"""Simulated files, laid out by the template LECROY_2_3."""

import struct

import numpy as np
import pytest

from tests.acquiring import acquired, counts, cut, refused

GAIN, OFFSET_V = 2**-16, 0.25


def saved(path, values, channel=1, second=7.5, triggers=(), order="<", unit=b"V", last=None):
    descriptor = bytearray(346)
    for offset, codes, *fields in (
        (0, "16s16s", b"WAVEDESC", b"LECROY_2_3"),
        (
            32,
            "2h7i",
            values.itemsize - 1,
            order == "<",
            346,
            4,
            0,
            16 * len(triggers),
            0,
            0,
            values.nbytes,
        ),
        (116, "6i", values.size, values.size, 0, last or values.size - 1, 0, 1),
        (144, "i", max(len(triggers), 1)),
        (156, "4f", GAIN, OFFSET_V, 30579, -30835),
        (176, "fd", 1e-7, -2e-6),
        (196, "48s48s", unit, b"S"),
        (296, "d4Bh", second % 60, int(second // 60), 12, 31, 1, 2024),
        (344, "h", channel - 1),
    ):
        struct.pack_into(order + codes, descriptor, offset, *fields)
    content = descriptor + b"note" + np.array(triggers, order + "f8").tobytes()
    content += values.astype(values.dtype.newbyteorder(order)).tobytes()
    path.write_bytes(b"#9%09d" % len(content) + content)
    return path


@pytest.mark.parametrize("order, dtype", [("<", np.int16), (">", np.int16), ("<", np.int8)])
def test_the_files_of_one_trigger_are_a_recording(tmp_path, order, dtype):
    values = counts(2, 500).astype(dtype)
    paths = [saved(tmp_path / f"C{n}.trc", values[n - 2], n, order=order) for n in (3, 2)]
    found = acquired(paths, tmp_path, gain_db=20)
    np.testing.assert_allclose(found.volts, (values * GAIN - OFFSET_V) / 10, rtol=1e-6)
    assert (found.signal.channels, found.signal.sample_rate_hz) == ((2, 3), 1e7)
    assert found.spans == [(0, 500, -2e-6)]


def test_several_triggers_are_events_at_their_times(tmp_path):
    values, folder = counts(2, 2, 300), tmp_path / "core"
    values[1, 0, 50] = 30579
    folder.mkdir()
    for shot, channel in np.ndindex(2, 2):
        path = folder / f"C{channel + 1}Trace0000{shot}.trc"
        saved(path, values[shot, channel], channel + 1, 59.5 + 2.25 * shot)
    found = acquired(folder, tmp_path)
    np.testing.assert_allclose(found.waveforms.volts(3), values[1, 1] * GAIN - OFFSET_V, rtol=1e-6)
    assert found.table["time_s"].tolist() == [0, 0, 2.25, 2.25]
    assert found.table["event"].tolist() == [1, 1, 2, 2]
    assert found.table["clipped"].tolist() == [False, False, True, False]
    assert (set(found.waveforms.pretrigger), set(found.table["specimen"])) == ({20}, {"core"})


@pytest.mark.parametrize("last, count", [(None, 3), (399, 2)])
def test_a_sequence_has_a_hit_for_each_segment_that_was_acquired(tmp_path, last, count):
    values, triggers = counts(3, 200), [(0, -2e-6), (0.5, -3e-6), (4, -2e-6)]
    found = acquired(saved(tmp_path / "a.trc", values, triggers=triggers, last=last), tmp_path)
    np.testing.assert_array_equal(found.waveforms.samples, values[:count].ravel())
    assert found.table["time_s"].tolist() == [0, 0.5, 4][:count]
    assert found.waveforms.pretrigger.tolist() == [20, 30, 20][:count]


def test_bad_files(tmp_path):
    path = tmp_path / "a.trc"
    assert "volts against time" in refused(saved(path, counts(99), unit=b"A"), tmp_path)
    damaged = saved(path, counts(98), triggers=[(0, 0), (np.inf, 0)])
    assert "trigger time that is not a number" in refused(damaged, tmp_path)
    assert "the source says" in refused(saved(path, counts(99)), tmp_path, sample_rate_hz=1e6)
    assert "same channel" in refused([path, saved(tmp_path / "b.trc", counts(99))], tmp_path)
    assert "cut short by 2 bytes" in refused(cut(path, path.stat().st_size - 2), tmp_path)
    assert "cut short" in refused(cut(path, 200), tmp_path)
    assert "is not a LeCroy" in refused(cut(path, 10), tmp_path)
