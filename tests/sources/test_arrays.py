"""The formats that hold plain arrays: NumPy, raw binary, HDF5 and MATLAB."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from aecli.sources import arrays, mat5
from tests.acquiring import acquired, counts, cut, refused

FLAGS = {"sample_rate_hz": 1e6, "volts_per_count": 1e-6}


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/signal", data=values, compression="gzip")


def save_v73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["signal"] = np.atleast_2d(values).T
        file["note"] = np.frombuffer("granite".encode("utf-16-le"), np.uint16)[:, None]
        file["note"].attrs["MATLAB_int_decode"] = 2


SAVERS = {
    "rows.npy": np.save,
    "columns.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "big-endian.npy": lambda path, values: np.save(path, values.astype(">i2")),
    "any.h5": save_hdf5,
    "v4.mat": lambda path, values: scipy.io.savemat(path, {"x": values}, format="4"),
    "v6.mat": lambda path, values: scipy.io.savemat(path, {"x": values, "fs": 2, "note": "text"}),
    "v7.mat": lambda path, values: scipy.io.savemat(
        path, {"run": {"gain": 40, "x": values}}, do_compression=True
    ),
    "doubles.mat": lambda path, values: scipy.io.savemat(path, {"x": values.astype(float)}),
    "v73.mat": save_v73,
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_SAMPLES", 700)

    def saved(values):
        SAVERS[request.param](tmp_path / request.param, values)
        return tmp_path / request.param

    return saved


def test_a_vector_is_a_recording(save, tmp_path):
    for shape in [(2000,), (1, 2000), (2000, 1)]:
        found = acquired(save(counts(*shape)), tmp_path, **FLAGS)
        np.testing.assert_allclose(found.volts, counts(1, 2000) * 1e-6)


def test_each_layout(save, tmp_path):
    values = counts(9, 300)
    for layout, stored in [(None, values), ("hit-per-column", values.T)]:
        found = acquired(save(stored), tmp_path, layout=layout, **FLAGS).waveforms
        np.testing.assert_array_equal([found.counts(row) for row in range(9)], values)
    for layout, stored in [("channel-per-row", values), ("channel-per-column", values.T)]:
        found = acquired(save(stored), tmp_path, layout=layout, **FLAGS)
        np.testing.assert_array_equal(found.samples, values)


def test_three_axes_are_event_channel_and_sample(save, tmp_path):
    if save(counts(2, 50)).name == "v4.mat":
        pytest.skip("that version holds only matrices")
    for shape in [(5, 3, 100), (1, 3, 100), (5, 1, 100)]:
        values = counts(*shape)
        found = acquired(save(values), tmp_path, **FLAGS)
        np.testing.assert_array_equal(found.waveforms.samples, values.ravel())
        events, channels = np.indices(shape[:2]).reshape(2, -1) + 1
        np.testing.assert_array_equal(found.table["event"], events)
        np.testing.assert_array_equal(found.table["channel"], channels)
        found = acquired(save(values.T), tmp_path, layout="hit-per-column", **FLAGS)
        np.testing.assert_array_equal(found.waveforms.samples, values.ravel())


def test_a_cut_file_is_refused(save, tmp_path):
    path = save(counts(9, 300))
    assert "cut short" in refused(cut(path, path.stat().st_size - 100), tmp_path, **FLAGS)


@pytest.mark.parametrize(
    ("values", "flags", "words"),
    [
        (counts(500), {"volts_per_count": 1}, "Give --sample-rate-hz"),
        (counts(500), {"sample_rate_hz": 1}, "Give --volts-per-count"),
        (counts(500).astype("u2"), FLAGS, "Give --zero-count"),
        (counts(500) / 7, FLAGS, "holds volts, not counts"),
        (counts(500, 4), FLAGS, "Give --layout"),
        (counts(2, 70_000), FLAGS, "Give --layout"),
        (counts(300, 50), FLAGS | {"layout": "channel-per-row"}, "limit of 256"),
        (counts(2, 3, 4, 50), FLAGS, "more than three axes"),
        (counts(3, 500, 4), FLAGS, "not (event, channel, sample)"),
        (counts(500, 4, 3), FLAGS, "give --layout hit-per-column"),
        (counts(0), FLAGS, "no samples"),
        (np.array(3), FLAGS, "single number"),
        (np.ones(50, complex), FLAGS, "cannot be samples"),
        (np.array([{"pickled": 1}] * 2), FLAGS, "type object"),
        (np.r_[0.1, 0.2, np.nan, 0.1], {"sample_rate_hz": 1}, "sample 3 is NaN"),
        (np.where(np.eye(3, 50, -2), np.inf, 0.1), {"sample_rate_hz": 1}, "waveform 3 holds"),
    ],
)
def test_nothing_is_guessed(tmp_path, values, flags, words):
    np.save(tmp_path / "a.npy", values)
    message = refused(tmp_path / "a.npy", tmp_path, **flags)
    assert message.startswith(str(tmp_path / "a.npy"))
    assert words in message


def test_padding_is_no_signal_and_rails_are_clipping(tmp_path):
    rows = np.where(np.arange(60) < [[60], [40], [0]], 0.5, np.nan)
    np.save(tmp_path / "a.npy", rows)
    found = acquired(tmp_path / "a.npy", tmp_path, sample_rate_hz=1e6, gain_db=20).waveforms
    assert (found.lengths.tolist(), found.volts(1)[0]) == ([60, 40, 0], pytest.approx(0.05))
    np.save(tmp_path / "a.npy", np.array([[1] * 60, [-32768] * 60], np.int16))
    assert acquired(tmp_path / "a.npy", tmp_path, **FLAGS).table["clipped"].tolist() == [0, 1]


def test_measured_pencil_breaks_are_a_hit_a_row(data, tmp_path):
    path = data / "pencil-breaks/series2_20deg.npy"
    found = acquired(path, tmp_path, sample_rate_hz=1e7)
    np.testing.assert_array_equal(found.waveforms.samples, np.load(path).ravel())
    assert len(set(found.table["hit_id"])) == len(np.load(path))


def test_raw_binary(tmp_path):
    samples, path = (counts(500, 3) // 2 + 2048).astype("<u2"), tmp_path / "a.dat"
    path.write_bytes(b"head" + samples.tobytes())
    flags = FLAGS | {"format": "raw", "sample_type": "uint16", "channels": 3, "zero_count": 2048}
    assert "--header-bytes" in refused(path, tmp_path, **flags)
    found = acquired(path, tmp_path, header_bytes=4, adc_bits=12, **flags)
    np.testing.assert_allclose(found.volts, (samples.T - 2048.0) * 1e-6)
    assert found.signal.clip_counts == (0, 4095)


def test_datasets_are_chosen_by_name(tmp_path):
    path = tmp_path / "a.hdf5"
    with h5py.File(path, "w") as file:
        file["ae/left"], file["ae/right"] = counts(2, 500)
        file["load"] = np.arange(5.0)
    assert "--dataset: ae/left, ae/right, load" in refused(path, tmp_path, **FLAGS)
    assert "Use 'ae/left'" in refused(path, tmp_path, dataset="ae/lft", **FLAGS)
    assert "not channels" in refused(path, tmp_path, dataset="ae/left,load", **FLAGS)
    found = acquired(path, tmp_path, dataset="/ae/right, ae/left", **FLAGS)
    np.testing.assert_array_equal(found.samples, counts(2, 500)[::-1])


@pytest.mark.parametrize("name", ["a.h5", "a.mat", "a.tpc5"])
def test_a_link_to_another_file_is_not_followed(tmp_path, name):
    save_hdf5(tmp_path / "other.h5", counts(500))
    with h5py.File(tmp_path / name, "w") as file:
        file["signal"] = h5py.ExternalLink("other.h5", "run/signal")
    assert "link to another file" in refused(tmp_path / name, tmp_path, dataset="signal", **FLAGS)


def test_picoscope_states_its_channels_and_rate(tmp_path):
    a, b = (counts(2, 500, 1) / 1e3).astype(np.float32)
    variables = {"A": a, "B": b, "Tinterval": 8e-8, "Tstart": -1e-3, "Length": 500}
    scipy.io.savemat(tmp_path / "a.mat", variables, format="4")
    found = acquired(tmp_path / "a.mat", tmp_path)
    np.testing.assert_array_equal(found.volts, [a[:, 0], b[:, 0]])
    assert (found.signal.sample_rate_hz, found.spans) == (12.5e6, [(0, 500, -1e-3)])


def test_files_that_matlab_wrote_read_as_in_scipy(tmp_path):
    """SciPy ships files from MATLAB 4.2 to 7.4, in both byte orders, with every class of array."""
    folder, compared = Path(scipy.io.matlab.__file__).parent / "tests/data", 0
    if not folder.is_dir():
        pytest.skip("this SciPy was installed without its test files")
    for path in sorted(folder.glob("test*_[4-7].*.mat")):
        if h5py.is_hdf5(path):
            volts = acquired(path, tmp_path, sample_rate_hz=1).volts
            np.testing.assert_allclose(volts[0], np.arange(9) * np.pi / 4)
            continue
        theirs = scipy.io.loadmat(path)
        for name, variable in mat5.variables(path).items():
            if variable is mat5.NO_NUMBERS:
                continue
            top, *steps = re.findall(r"[.({]?\w+", name)
            expected = theirs[top]
            for step in steps:
                if step[0] == ".":
                    expected = np.ravel(expected)[0][step[1:]]
                else:
                    expected = expected.ravel("F")[int(step[1:]) - 1]
            if expected.ndim == 2 and expected.size:
                values = variable.array().read(slice(None), slice(None))
                np.testing.assert_array_equal(values, expected)
                compared += 1
    assert compared > 20


def test_picoscope_samples_beyond_the_range_are_clipped(tmp_path):
    a, b = (counts(2, 500, 1) / [[[1e4]], [[1e3]]]).astype(np.float32)
    a[[7, 9]] = [[np.inf], [-np.inf]]
    scipy.io.savemat(tmp_path / "a.mat", {"A": a, "B": b, "Tinterval": 1e-6}, format="4")
    found = acquired(tmp_path / "a.mat", tmp_path)
    np.testing.assert_allclose(found.volts, [a[:, 0].clip(-0.5, 0.5), b[:, 0]], rtol=1e-6)
    assert np.argwhere(abs(found.samples) >= found.signal.clip_counts[1]).tolist() == [
        [0, 7],
        [0, 9],
    ]


def test_a_cell_is_named_as_in_matlab(tmp_path):
    cells, values = np.empty((2, 1), object), np.arange(64) / 1e3
    cells[0, 0], cells[1, 0] = 1, values
    scipy.io.savemat(tmp_path / "v7.mat", {"Sensor": cells, "Fs": 5e4})
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        items = [
            file.create_dataset(f"#refs#/{n}", data=np.atleast_2d(cells[n, 0])) for n in (0, 1)
        ]
        file["Sensor"] = np.array([[item.ref for item in items]], h5py.ref_dtype)
        file["Sensor"].attrs["MATLAB_class"] = "cell"
    for name in ("v7.mat", "v73.mat"):
        for dataset in (None, "Sensor{2}"):
            found = acquired(tmp_path / name, tmp_path, sample_rate_hz=5e4, dataset=dataset)
            np.testing.assert_array_equal(found.volts, [values])


def test_a_file_per_event(tmp_path):
    values, folder = counts(3, 4, 200), tmp_path / "core"
    folder.mkdir()
    for number, event in zip((1, 2, 10), values, strict=True):
        np.save(folder / f"{number}.npy", event.T if number == 2 else event)
    found = acquired(folder, tmp_path, join="events", **FLAGS)
    np.testing.assert_array_equal(found.waveforms.samples, values.ravel())
    assert found.table["event"].tolist() == [1] * 4 + [2] * 4 + [3] * 4
    assert found.table["channel"].tolist() == [1, 2, 3, 4] * 3
    assert set(found.table["specimen"]) == {"core"}


def test_events_of_several_files_stay_apart(tmp_path):
    files = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for seed, file in enumerate(files):
        np.save(file, counts(2, 2, 50, seed=seed))
    found = acquired(files, tmp_path, specimen="A", pretrigger_us=10, **FLAGS)
    assert found.table["event"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    assert set(found.waveforms.pretrigger) == {10}


def test_vectors_in_a_matlab_file_are_a_table_of_hits(tmp_path):
    path, time_s = tmp_path / "catalogue.mat", np.arange(5.0)
    vectors = {"time": time_s, "amplitude": 10**-time_s, "place": np.ones((5, 3)), "fs": 1e6}
    scipy.io.savemat(path, {"cat": vectors})
    assert "--column amplitude=NAME" in refused(path, tmp_path)  # they may be samples
    scipy.io.savemat(path, {"cat": vectors | {"channel": np.uint8([1, 2, 1, 2, 1])}})
    assert "--unit amplitude=UNIT (dB, V, mV, uV)" in refused(path, tmp_path)
    found = acquired(path, tmp_path, unit={"time": "min", "amplitude": "V"}).table
    assert found["amplitude_db"] == pytest.approx([120, 100, 80, 60, 40])
    assert (found["time_s"][-1], found["place_3"][0], found["specimen"][0]) == (240, 1, "catalogue")


def test_the_rows_of_a_matlab_table_count_from_1(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"time_s": [1, 2, 3], "counts": [4, 5, -6]})
    assert "row 3 has '-6.0' under 'counts'" in refused(path, tmp_path)


def test_a_configs_units_do_not_make_a_table_of_samples(aecli, tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"x": np.ones((9, 99))})
    (config := tmp_path / "aecli.toml").write_text('[acquire]\nunit = { duration = "us" }\n')
    error = aecli("acquire", path, "-o", tmp_path / "a.h5", "--config", config, code=1).err
    assert "--sample-rate-hz" in error


@pytest.mark.parametrize("shape", [(4, 1000), (40, 512), (600, 512)])
def test_samples_beside_their_channels_are_not_dropped_for_a_table(tmp_path, caplog, shape):
    arrays = {"data": np.ones(shape), "channel": np.ones(shape[0]), "t": np.arange(shape[0])}
    scipy.io.savemat(path := tmp_path / "a.mat", arrays)
    assert "--dataset: data, channel" in refused(path, tmp_path)
    assert len(acquired(path, tmp_path, column={"channel": "channel"}).table["t"]) == shape[0]
    assert "left out data" in caplog.text


@pytest.mark.parametrize("dtype", [object, str])
def test_text_in_a_matlab_table_is_named(tmp_path, caplog, dtype):
    texts = np.array(["A", "B"], dtype)
    vectors = {"specimen": texts, "rock": texts, "amplitude_db": [50, 60], "time_s": [1, 2]}
    scipy.io.savemat(path := tmp_path / "a.mat", vectors)
    assert "its 'specimen' is text" in refused(path, tmp_path)
    assert acquired(path, tmp_path, specimen="A").table["amplitude_db"].tolist() == [50, 60]
    assert "left out specimen, rock" in caplog.text
