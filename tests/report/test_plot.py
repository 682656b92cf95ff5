import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from aecli.records.learning import Evaluations
from aecli.records.signals import (
    Block,
    Hits,
    HitSource,
    Meta,
    Signal,
    SignalSource,
    Stage,
    Waveforms,
)
from aecli.report.kinds import FIGURES
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.style import PALETTE, STAGE_COLOURS
from aecli.settings.plot import PlotSettings
from aecli.steps.plot import plot
from aecli.store.files import save_record
from aecli.store.hits import write_hits
from aecli.store.recording import write_recording
from tests.builders import history, hits_file, recording_file
from tests.report.records import evaluation


def features_file(path, count=2000, **changes):
    """A simulated test of 100 s with b = 1, whose second half has lower frequencies."""
    rng = np.random.default_rng(list(path.stem.encode()))
    time_s = np.arange(count) * 100 / count
    late, specimen = time_s >= 50, path.stem
    table = {
        "specimen": np.full(count, specimen),
        "channel": np.arange(count) % 2 + 1,
        "time_s": time_s,
        "stage": np.where(late, "yield", "elastic"),
        "amplitude_db": 40 - 20 * np.log10(rng.uniform(size=count)),
        "absolute_energy_aj": np.full(count, 5.0),
        "counts": rng.integers(1, 50, count) + 20 * late,
        "ra_s_per_v": np.where(late, 0.04, 0.002),
        "average_frequency_hz": np.full(count, 120e3),
        "peak_frequency_hz": np.where(late, 80e3, 250e3),
    } | changes
    stages = [Stage(specimen, "elastic", -np.inf, 50), Stage(specimen, "yield", 50, np.inf)]
    load = {"specimen": np.full(3, specimen), "time_s": np.array([0.0, 90, 100])}
    load["stress_pa"] = np.array([0, 40e6, 10e6])
    meta = Meta(simulated=True, labels=["stage"], stages=stages)
    write_hits(path, "features", HitSource(meta, [Hits(table)], {"load": load}), history())
    return path


@pytest.fixture
def features(tmp_path):
    return features_file(tmp_path / "A.h5")


@pytest.fixture
def draw(aecli, tmp_path):
    """Run plot, and return the text in the figure and its numbers."""

    def call(*arguments):
        aecli("plot", *arguments, "-o", tmp_path / "out.svg", "--csv", tmp_path / "out.csv")
        text = " ".join(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())
        return text, pd.read_csv(tmp_path / "out.csv", low_memory=False)

    return call


def test_the_help_lists_every_kind(aecli):
    listed = " ".join(aecli("plot", "--help").out.replace(",", "").split())
    for file_kind, figures in FIGURES.items():
        assert f"{file_kind} {next(iter(figures))}" in listed
        assert set(figures) <= set(listed.split())


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF"), ("csv", b"ser")]
)
def test_the_ending_chooses_the_format(features, tmp_path, ending, start):
    before = dict(matplotlib.rcParams)
    output = tmp_path / f"out.{ending}"
    assert plot(str(features), output, PlotSettings(kind="overview")) == "overview"
    assert output.read_bytes().startswith(start)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("column", "label", "one"),
    [
        ("rise_time_s", "Rise time (µs)", 1e6),
        ("time_s", "Time (s)", 1),
        ("time_to_peak_s", "Time to peak (s)", 1),
        ("recent_10_rate_hz", "Rate, last 10 events (1/s)", 1),
        ("ra_s_per_v", "RA (ms/V)", 1e3),
        ("stress_pa", "Stress (MPa)", 1e-6),
        ("partial_power_100k_200k", "Power 100–200 kHz", 1),
    ],
)
def test_axes_carry_customary_units(column, label, one):
    assert (axis_label(column), in_axis_units(column, np.array(1.0))) == (label, one)


def test_overview(draw, features):
    text, numbers = draw(features, "--kind", "overview", "--bin-s", 10, "--channel", 2)
    bins = numbers[numbers.series == "activity"]
    assert bins.hit_rate_hz.tolist() == [10] * 10
    assert bins.cumulative_absolute_energy_aj.iloc[-1] == 5000
    assert numbers.stress_pa.max() == 40e6
    for words in ("Stress (MPa)", "elastic", "yield", "Specimen A, channel 2, simulated data"):
        assert words in text


def test_b_value(draw, features):
    text, numbers = draw(features, "--kind", "b-value", "--window-hits", 400)
    whole = numbers[numbers.series == "all"].iloc[0]
    windows = numbers[numbers.series == "window"]
    assert whole.b == pytest.approx(1, abs=3 * whole.error)
    assert windows.sampling_error.to_numpy() == pytest.approx(windows.b / 20)
    assert f"b = {whole.b:.2f} ± {whole.error:.2f}" in text


def test_ra_af(draw, features):
    _, numbers = draw(features, "--kind", "ra-af", "--slope", 7.77)
    at_slope = numbers[numbers.slope_khz_per_ms_per_v == 7.77].set_index("class")
    assert at_slope.tensile_share.to_dict() == {"elastic": 1, "yield": 0}


def test_bands(draw, features):
    _, numbers = draw(features, "--kind", "bands", "--band-edges-hz", "2e5,1e5", "--end-s", 75)
    bands = numbers[numbers.series == "band"]
    assert bands.hits.tolist() == [0, 0, 1000, 500, 0, 0]


def test_distributions_pool_files(draw, features, tmp_path):
    text, numbers = draw(features, features_file(tmp_path / "B.h5"))
    peak = numbers[numbers.feature == "peak_frequency_hz"]
    assert peak[["class", "hits", "median"]].to_numpy().tolist() == [
        ["elastic", 2000, 250e3],
        ["yield", 2000, 80e3],
    ]
    assert "Peak frequency (kHz)" in text


def test_correlations_are_spearmans_over_the_hits_that_have_both(draw, tmp_path):
    counts = np.exp(np.linspace(0, 9, 2000))
    gappy = np.where(np.arange(2000) % 500 < 400, np.nan, -np.log(counts))
    path = features_file(tmp_path / "A.h5", counts=counts, skewness=gappy)
    _, numbers = draw(path, "--kind", "correlations")
    assert numbers.set_index("feature").counts["skewness"] == pytest.approx(-1)


@pytest.mark.parametrize("kind", ["distributions", "overview", "b-value", "ra-af", "bands"])
def test_infinite_values_count_as_missing(tmp_path, kind):
    values = np.append(np.inf, np.random.default_rng(0).exponential(9, 199))
    columns = ("time_s", "amplitude_db", "absolute_energy_aj", "ra_s_per_v", "peak_frequency_hz")
    numbers = []
    for first in (np.inf, np.nan):
        values[0] = first
        path = features_file(tmp_path / "A.h5", 200, **dict.fromkeys(columns, values))
        plot(path, tmp_path / "out.csv", PlotSettings(kind=kind))
        numbers.append((tmp_path / "out.csv").read_text())
    assert numbers[0] == numbers[1]


def test_a_class_keeps_its_colour_where_others_are_absent(draw, tmp_path):
    path = features_file(tmp_path / "A.h5", water=np.full(2000, 50.0))
    draw(path, "--start-s", 60, "--features", "counts")
    svg = (tmp_path / "out.svg").read_text()
    assert [colour for colour in PALETTE if colour in svg] == [STAGE_COLOURS["yield"]]
    draw(path, "--by", "water", "--classes", "0,25,50", "--features", "counts")
    svg = (tmp_path / "out.svg").read_text()
    assert [colour for colour in PALETTE if colour in svg] == [PALETTE[2]]


def test_labels_stay_text(draw, aecli, tmp_path):
    names = ["=1+1", "$x^$", "_砂岩", "x" * 900]
    path = features_file(tmp_path / "$^A$.h5", rock=np.resize(names, 2000))
    text, numbers = draw(path, "--by", "rock", "--features", "counts")
    assert all(words in text for words in (*names[:3], "$^A$", "x…x"))
    assert set(numbers["class"]) == {"'=1+1", *names[1:]}
    aecli("plot", path, "--by", "rock", "--kind", "bands", "-o", tmp_path / "out.pdf")


@pytest.mark.parametrize("kind", ["overview", "b-value", "ra-af", "distributions"])
def test_many_hits_make_no_large_figure(many_hits, tmp_path, kind):
    plot(many_hits, tmp_path / "out.svg", PlotSettings(kind=kind))
    assert (tmp_path / "out.svg").stat().st_size < 1e6


@pytest.fixture(scope="module")
def many_hits(tmp_path_factory):
    ra, frequency = np.random.default_rng(0).lognormal([[-4], [11]], 1, (2, 200_000))
    path = tmp_path_factory.mktemp("many") / "A.h5"
    return features_file(path, len(ra), ra_s_per_v=ra, average_frequency_hz=frequency)


def test_the_envelope_shows_one_sample_its_hit_and_a_gap(draw, tmp_path):
    late = np.full((2, 500_000), 100, np.int16)
    late[1, 250_100] = 600
    blocks = [Block(np.full((2, 10**6), 100, np.int16)), Block(late, start_s=1.5)]
    signal = Signal(1e6, (3, 7), (1e-6, -2e-6), (100, 100), specimen="A")
    write_recording(tmp_path / "r.h5", SignalSource(Meta(), signal, blocks), history())
    found = {"time_s": [1.7501], "channel": [7], "threshold_v": [1e-4]}
    text, numbers = draw(tmp_path / "r.h5", "--hits", hits_file(tmp_path / "A.h5", found))
    spike = numbers[numbers.minimum_v < 0]
    assert spike[["channel", "start_s", "minimum_v", "hits"]].to_numpy().tolist() == [
        pytest.approx([7, 1.75, -1e-3, 1])
    ]
    gap = numbers[numbers.maximum_v.isna()]
    assert (gap.start_s.min(), gap.end_s.max()) == pytest.approx((1, 1.5))
    assert "threshold, 40.0 dB" in text
    assert "gap" in text
    assert "simulated" not in text.lower()
    _, zoomed = draw(tmp_path / "r.h5", "--channel", 7, "--start-s", 1.75, "--end-s", 1.7502)
    assert np.flatnonzero(zoomed.minimum_v).tolist() == [100]
    _, between_samples = draw(tmp_path / "r.h5", "--start-s", 10.2e-6, "--end-s", 20.9e-6)
    assert between_samples.minimum_v.notna().all()


def test_a_long_recording_is_not_held_in_memory(tmp_path):
    path = recording_file(tmp_path / "r.h5", np.zeros(30_000_000, np.int16))
    plot(path, tmp_path / "imports.csv", PlotSettings(end_s=1))
    tracemalloc.start()
    plot(path, tmp_path / "out.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_one_hit_is_the_strongest_unless_chosen(draw, tmp_path):
    time_s = np.arange(2000) / 2e6
    burst = np.sin(2e5 * np.pi * time_s) * np.exp(-(((time_s - 4e-4) / 5e-5) ** 2))
    waveforms = Waveforms.from_rows([1e-3 * burst, 1e-2 * burst], 2e6)
    path = hits_file(tmp_path / "A.h5", {"threshold_v": [1e-4, 1e-4]}, waveforms)
    text, numbers = draw(path)  # with no times there is no overview
    assert all(words in text for words in ("hit 2", "threshold", "rise time", "AIC onset"))
    assert numbers.amplitude_db[0] == pytest.approx(80, abs=0.1)
    assert numbers.frequency_hz[numbers.power_share.idxmax()] == pytest.approx(1e5, rel=0.02)
    loudest = numbers.loc[numbers.level_db.idxmax()]
    assert (loudest.record_time_s, loudest.frequency_hz) == pytest.approx((4e-4, 1e5), rel=0.05)
    assert draw(path, "--hit", 1)[1].amplitude_db[0] == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize("method", ["sensitivity", "two-step", "pearson", "pca"])
def test_each_method_of_selection(draw, aecli, features, tmp_path, method):
    selection = tmp_path / "selection.h5"
    aecli("select", features, "-o", selection, "--target", "stage", "--method", method)
    text, numbers = draw(selection)
    expected = {
        "sensitivity": ("Sensitivity β", "limit_beta"),
        "two-step": ("Silhouette", "limit_e"),
        "pearson": ("Largest |r|", "limit_correlation"),
        "pca": ("Principal component", "variance_share"),
    }[method]
    assert expected[0] in text
    assert {expected[1], "mean_elastic", "kept"} <= set(numbers)


def test_a_model_and_its_predictions(draw, aecli, tmp_path):
    path, model = features_file(tmp_path / "A.h5", 200), tmp_path / "svm.h5"
    aecli("train-svm", path, "-o", model, "--target", "stage")
    assert "Penalty C" in draw(model)[0]
    aecli("predict", model, features_file(tmp_path / "B.h5", 400), "-o", tmp_path / "p.h5")
    _, numbers = draw(tmp_path / "p.h5")
    assert set(numbers.share_yield[numbers.end_s < 49]) == {0}
    assert set(numbers.share_yield[numbers.start_s > 51]) == {1}


def test_one_of_several_evaluated_models(draw, tmp_path):
    models = Evaluations((evaluation(), replace(evaluation(right=60), name="svm")))
    save_record(tmp_path / "e.h5", "evaluation", models, history(), True)
    scores = draw(tmp_path / "e.h5")[1]
    assert scores.balanced_accuracy.tolist() == pytest.approx([0.75, 0.6, 1 / 3])
    cells = draw(tmp_path / "e.h5", "--kind", "confusion", "--model", "svm")[1]
    assert cells.set_index(["truth", "predicted"]).hits["dry"].to_dict() == {
        "dry": 60,
        "damp": 40,
        "wet": 0,
    }


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("-o out.jpg", 2, ".png, .svg or .pdf"),
        ("-o out.png --csv A.h5", 2, "both an input and the output"),
        ("-o out.png --kind curves", 1, "Choose --kind from clusters, distributions"),
        ("-o out.png --by stge", 1, "Use 'stage'"),
        ("-o out.png --features cuonts", 1, "Use 'counts'"),
        ("-o out.png --features stage", 1, "column 'stage' holds text"),
        ("-o out.png --by hit_id:a", 2, "gives no ranges"),
        ("-o out.png --keep counts>99", 1, "no hits left after --keep 'counts > 99'"),
        ("-o out.png --keep cuonts>9", 1, "Use 'counts'"),
        ("-o out.png --kind scatter --y cuonts", 1, "Use 'counts'"),
        ("-o out.png --kind scatter --xlim 5", 2, "two different numbers"),
        ("-o out.png --kind scatter --limits load=0,1", 2, "'Stress (MPa)'"),
        ("-o out.png --kind b-value --limits events=0,9", 2, "logarithmic"),
        ("-o out.png --specimen Z", 1, "no specimen 'Z'"),
        ("-o out.png --start-s 500", 1, "no hits"),
        ("-o out.png --classes elastic", 1, "lacks: yield"),
        ("-o out.png --kind b-value --end-s 1", 1, "needs 50"),
        ("-o out.png --kind overview --bin-s 1e-9", 1, "longer --bin-s"),
        ("-o out.png A.h5", 1, "Give each set of hits once"),
    ],
)
def test_refusals_leave_nothing(aecli, features, monkeypatch, arguments, code, message):
    monkeypatch.chdir(features.parent)
    assert message in aecli("plot", "A.h5", *arguments.split(), code=code).err
    assert list(features.parent.iterdir()) == [features]


def test_bands_are_named_in_kilohertz():
    assert axis_label("onset_40k_70k_db") == "Onset 40–70 kHz (dB)"
    assert axis_label("partial_power_40k_55k") == "Power 40–55 kHz"
