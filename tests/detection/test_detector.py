import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from aecli.detection.calibration import calibrate
from aecli.detection.detector import Detector
from aecli.detection.filters import Filter, design
from aecli.errors import AecliError
from tests.detection import reference
from tests.detection.signals import InMemory, burst, detect, spans, with_bursts

STARTS = [3, 2990, 6000, 9995, 14000, 19900]


@given(
    seed=st.integers(0, 1000),
    block=st.integers(50, 5000),
    hdt=st.integers(1, 400),
    hlt=st.integers(0, 300),
    longest=st.integers(1, 1500),
)
def test_fixed_threshold_matches_the_plain_reference(seed, block, hdt, hlt, longest):
    signal = with_bursts(4000, {500: 400, 1800: 3000, 3900: 900}, noise=33, seed=seed)
    zero = InMemory(signal).noise().zero_count
    table, _ = detect(
        signal, block, threshold_db=40, hdt_us=hdt, hlt_us=hlt, max_duration_us=longest
    )
    assert spans(table) == reference.group(abs(signal - zero) >= 100, hdt, hlt, longest)


@pytest.mark.parametrize("beta", [1, 3, 8])
def test_floating_threshold_matches_the_plain_reference(beta):
    signal = with_bursts(20_000, dict.fromkeys(STARTS[:-1], 500))
    table, _ = detect(
        signal,
        method="floating",
        floating_window_us=5000,
        floating_factor=1.5,
        consecutive=beta,
        hdt_us=0,
    )
    active = reference.floating(signal.astype(float), 5000, 1.5, beta)
    assert spans(table) == reference.group(active, 1, 0, 10**5)


def test_sta_lta_matches_the_plain_reference():
    signal = with_bursts(20_000, dict.fromkeys(STARTS, 500))
    table, _ = detect(signal, method="sta-lta", lta_us=2000)
    noise = InMemory(signal).noise().rms_v * 1e6
    active = reference.sta_lta(signal.astype(float), noise, 50, 2000, 8, 2)
    assert spans(table) == reference.group(active, 250, 0, 10**5)
    assert len(table["time_s"]) == len(STARTS)


@settings(max_examples=60)
@given(
    block=st.integers(60, 9000),
    method=st.sampled_from(["threshold", "floating", "sta-lta", "windows"]),
    band=st.sampled_from([{}, {"highpass_hz": 3e4, "lowpass_hz": 3e5}]),
    longest=st.sampled_from([90, 10**5]),
)
def test_the_result_does_not_depend_on_the_block_size(block, method, band, longest):
    channels = [
        with_bursts(20_000, {start + shift: 2000 for start in STARTS}, seed=shift, offset=shift)
        for shift in (0, 70)
    ]
    recording = InMemory(np.array(channels), gaps=(6100,))
    options = band | {
        "method": method,
    }
    options |= {} if method == "windows" else {"max_duration_us": longest}
    options |= {"floating_window_us": 1500} if method == "floating" else {}
    (whole, whole_volts), (cut, cut_volts) = (
        detect(recording, size, **options) for size in (2**22, block)
    )
    np.testing.assert_equal(cut, whole)
    np.testing.assert_equal(cut_volts, whole_volts)
    assert (np.diff(whole["time_s"]) >= 0).all()


@pytest.mark.parametrize("dtype", ["int16", "uint16", ">i4", "float32"])
@pytest.mark.parametrize("block", [1000, 2**22])
def test_each_isolated_hit_6_db_over_the_threshold_is_found_once(dtype, block):
    starts = np.arange(100) * 2999 + 960  # they slide across the blocks' edges
    signal = with_bursts(302_000, dict.fromkeys(starts, 200), dtype=dtype, offset=2048)
    table, volts = detect(signal, block, threshold_db=40)
    np.testing.assert_allclose(table["time_s"] * 1e6, starts + 4, atol=5)
    first = spans(table)[7][0]
    expected = (signal[first - 100 : first + 924] - 2048.0) * 1e-6
    np.testing.assert_allclose(volts[7], expected, atol=2e-7)


@pytest.mark.parametrize("method", ["floating", "sta-lta"])
@pytest.mark.parametrize(("noise", "dtype"), [(10, "int16"), (0, "int16"), (0, "float32")])
def test_adaptive_methods_find_each_hit_once_by_default(method, noise, dtype):
    starts = np.arange(20) * 19_000 + 700
    signal = with_bursts(400_000, dict.fromkeys(starts, 300), noise, dtype=dtype)
    table, _ = detect(signal, method=method)
    np.testing.assert_allclose(table["time_s"] * 1e6, starts, atol=12)


def test_the_floating_threshold_follows_the_noise():
    quiet, loud = (with_bursts(100_000, {70_000: 30 * noise}, noise) for noise in (10, 100))
    table, _ = detect(np.concatenate([quiet, loud]), method="floating")
    assert table["threshold_v"][1] / table["threshold_v"][0] == pytest.approx(10, rel=0.05)
    assert len(table["time_s"]) == 2


def test_a_threshold_is_the_least_that_an_adaptive_method_may_use():
    signal = with_bursts(100_000, {20_000: 200, 60_000: 2000})
    for method in ("floating", "sta-lta"):
        table, _ = detect(signal, method=method, threshold_db=50)
        np.testing.assert_allclose(table["time_s"], [0.06], atol=2e-5)


def test_first_hits_keeps_the_earliest_of_each_channel():
    channels = [with_bursts(20_000, dict.fromkeys(STARTS[skip:], 500)) for skip in (0, 3)]
    table, _ = detect(np.array(channels), 1000, first_hits=2)
    assert table["channel"].tolist() == [1, 1, 2, 2]
    np.testing.assert_allclose(table["time_s"] * 1e6, [3, 2990, 9995, 14000], atol=5)


def test_no_hit_or_waveform_spans_a_gap():
    table, volts = detect(InMemory(with_bursts(9000, {4980: 3000}), gaps=(5000,)))
    np.testing.assert_allclose(table["time_s"], [0.00498, 1], atol=4e-6)
    assert len(volts[0]) == pytest.approx(120, abs=2)


def test_windows_tile_each_stretch():
    signal = with_bursts(2000, {}, offset=7)
    recording = InMemory(signal, gaps=(1100,))
    table, volts = detect(recording, 300, method="windows", hop_samples=400)
    np.testing.assert_allclose(table["time_s"], [0, 400e-6, 800e-6, 1, 1.0004])
    np.testing.assert_allclose(volts[4], (signal[1500:1756] - 7) * 1e-6)
    assert np.isnan(table["threshold_v"]).all()


def test_a_band_pass_finds_the_hit_under_a_hum():
    hum = 3000 * np.sin(2 * np.pi * 0.003 * np.arange(30_000)) * np.hanning(30_000)
    table, volts = detect(
        with_bursts(30_000, {15_000: 400}) + hum, highpass_hz=3e4, threshold_db=40
    )
    np.testing.assert_allclose(table["time_s"], [0.015], atol=1e-5)
    assert abs(volts[0]).max() == pytest.approx(400e-6, rel=0.15)


@pytest.mark.parametrize(
    "baseline", [np.linspace(0, 900, 400_000), 200 * np.sin(np.arange(400_000) * 1e-4 * np.pi)]
)
def test_drift_and_mains_hum_make_no_false_hits(baseline):
    signal = with_bursts(400_000, {50_000: 300, 350_000: 300}) + baseline
    table, _ = detect(signal.astype(np.int16), threshold_db=40)
    np.testing.assert_allclose(table["time_s"], [0.05, 0.35], atol=1e-5)


@pytest.mark.parametrize("band", [{}, {"lowpass_hz": 2e5}])
def test_clipped_hits_are_flagged(band):
    signal = with_bursts(9000, {1000: 1500, 4000: 9000, 7000: 1500}).clip(-2048, 2047)
    table, _ = detect(InMemory(signal, clip_counts=(-2048, 2047)), **band)
    assert table["clipped"].tolist() == [False, True, False]
    full_scale = np.zeros(3000)
    full_scale[1000:1600] = burst(50_000).clip(-32768, 32767)
    assert detect(full_scale.astype(np.int16))[0]["clipped"].all()


def test_small_batches_hold_the_same_hits(monkeypatch):
    signal = with_bursts(20_000, dict.fromkeys(STARTS, 500))
    whole = detect(signal)
    monkeypatch.setattr("aecli.detection.detector._BATCH_SAMPLES", 2500)
    np.testing.assert_equal(detect(signal), whole)


def test_the_noise_level_ignores_the_hits():
    signal = with_bursts(10**6, dict.fromkeys(range(0, 10**6, 5000), 9000), 25, offset=-300)
    noise = InMemory(signal).noise()
    assert noise.rms_v == pytest.approx(25e-6, rel=0.03)
    assert (noise.zero_count, noise.wander_v) == (-300, 0)


@pytest.mark.parametrize("decay", [10, 20, 30])
def test_a_hit_every_300_samples_is_not_taken_for_noise(decay):
    rng = np.random.default_rng(0)
    peaks = 130 * 10 ** rng.uniform(0, 1.3, 1000)
    signal = np.concatenate([burst(peak, 300, decay) for peak in peaks])
    signal = np.rint(signal + rng.normal(0, 10**0.5, len(signal))).astype(np.int16)
    assert 20 * np.log10(InMemory(signal).noise().rms_v / 1e-6) == pytest.approx(10, abs=2.5)
    table, _ = detect(signal, hdt_us=50)
    assert len(table["time_s"]) == len(peaks)


@pytest.mark.parametrize("band", [(0.002, 0.01), (0.1, 0.11), (0.02, 0.4)])
def test_slow_or_narrow_noise_is_not_taken_for_hits(band):
    white = np.random.default_rng(0).normal(size=2**18)
    signal = sosfilt(butter(4, band, "bandpass", fs=1, output="sos"), white)
    assert InMemory(signal / signal.std()).noise().rms_v == pytest.approx(1e-6, rel=0.15)


def test_the_filter_agrees_with_scipy():
    signal, sections = with_bursts(9000, {4000: 900}), design(1e6, 3e4, 3e5)
    filtered = Filter(sections, 0, np.zeros(1))(signal)
    np.testing.assert_allclose(filtered, sosfilt(sections, signal), atol=1e-4)


def test_a_hit_comes_out_with_the_block_that_completes_it_and_the_block_can_be_reused():
    recording = InMemory(with_bursts(20_000, {3000: 900, 12_000: 900}))
    detector = Detector(recording.signal, calibrate(recording.values, recording.signal))
    arrivals, volts = [], []
    for number, block in enumerate(recording.blocks(100)):
        for hits in detector.push(block):
            arrivals.append(number)
            volts.append(hits.waveforms.volts(0))
        block.samples[:] = 0
    assert arrivals == [39, 129]  # each waveform ends 924 samples after its first crossing
    np.testing.assert_equal(volts, detect(with_bursts(20_000, {3000: 900, 12_000: 900}))[1])


def test_nan_samples_are_refused_with_their_time():
    signal = with_bursts(9000, {1000: 500}, dtype=np.float32)
    signal[4321] = np.nan
    with pytest.raises(AecliError, match=r"channel 1 has NaN .* 0\.004321 s"):
        detect(signal)


@pytest.mark.parametrize("method", ["threshold", "floating", "sta-lta"])
@pytest.mark.parametrize("value", [np.int16(700), np.float32(0.1)])
def test_a_constant_signal_is_called_so(method, value):
    with pytest.raises(AecliError, match="constant"):
        detect(np.full(9000, value), method=method)
