"""Scatter plots, and what all figures of hits share: conditions, ranges, panels and finishing."""

import shutil

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.records.signals import Waveforms
from aecli.report.axes import table_figure
from aecli.report.kinds import FIGURES
from aecli.report.layout import crowded_axes, new_figure, of_width
from aecli.report.style import MECHANISM_COLOURS, STAGE_COLOURS, class_colours, styled
from tests.builders import hits_file
from tests.report.test_over_time import specimen_file, texts
from tests.report.test_plot import features_file


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    return features_file(tmp_path_factory.mktemp("scatter") / "A.h5")


@pytest.fixture
def numbers(tmp_path):
    def call(inputs, **settings):
        api.plot(inputs, tmp_path / "out.csv", **settings)
        return pd.read_csv(tmp_path / "out.csv", low_memory=False)

    return call


def titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left"))]


def test_few_hits_get_a_dot_each_under_the_stress(features):
    figure, table = api.figure(features, kind="scatter", by="channel"), api.read_table(features)
    (dots,), (stress,) = figure.axes[0].collections, figure.axes[1].lines
    order = np.argsort(dots.get_offsets()[:, 0])
    np.testing.assert_allclose(dots.get_offsets()[order], table[["time_s", "amplitude_db"]])
    assert stress.get_xydata().tolist() == [[0, 0], [90, 40], [100, 10]]


def test_dense_hits_are_all_counted_and_no_outlier_or_small_class_is_lost(numbers, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 60_000))
    y[:3], channel = [9, -11, 14], np.where(np.arange(60_000) % 2000 == 5, 2, 1)
    path = features_file(tmp_path / "A.h5", len(x), skewness=x, kurtosis=y, channel=channel)
    dots = numbers(path, x="skewness", y="kurtosis", by="channel")
    assert len(dots) < 20_000 and dots.hits_in_dot.sum() == 60_000
    outliers = dots[dots["kurtosis"].abs() > 8]
    assert outliers.hit_id.tolist() == api.read_table(path).hit_id[:3].tolist()
    assert (dots["class"] == 2).sum() >= 27  # of 30, in the thick of the others
    assert abs(dots["kurtosis"][dots.hits_in_dot.idxmax()]) < 1
    zoomed = numbers(path, x="skewness", y="kurtosis", xlim=(0, 0.1))
    assert sorted(zoomed.skewness) == pytest.approx(sorted(x[(x >= 0) & (x <= 0.1)]))


def test_a_logarithmic_axis_keeps_the_zeros(tmp_path):
    path = features_file(tmp_path / "A.h5", 5, counts=np.array([0, 1, 2, 3, 9000]))
    axes = api.figure(path, y="counts").axes[0]
    assert axes.get_yscale() == "symlog" and axes.get_ylim()[0] < 0
    assert sorted(axes.collections[0].get_offsets()[:, 1]) == [0, 1, 2, 3, 9000]


def test_a_few_odd_values_neither_flatten_an_axis_nor_vanish_unsaid(tmp_path, caplog):
    values = np.r_[np.nan, -5, np.logspace(0, 6, 298)]
    with caplog.at_level("INFO", "aecli"):
        axes = api.figure(features_file(tmp_path / "A.h5", 300, odd=values), y="odd").axes[0]
    assert axes.get_yscale() == "symlog" and axes.get_ylim()[0] < -5
    assert "Left out 1 row with no odd." in caplog.messages


def test_a_label_can_be_an_axis(numbers, features):
    dots = numbers(features, x="stage", y="peak_frequency_hz")
    assert dots.groupby("stage").peak_frequency_hz.mean().to_dict() == {
        "elastic": 250e3,
        "yield": 80e3,
    }


def test_the_axes_are_named_in_any_case_and_keep_their_own_values(numbers, tmp_path):
    path = features_file(tmp_path / "A.h5", 5, hits=np.arange(4, 9))  # as of located events
    assert api.plot(path, tmp_path / "out.csv", x="time_s", y="amplitude_db") == "scatter"
    assert numbers(path, y="hits").hits.tolist() == [4, 5, 6, 7, 8]
    assert api.figure(path, y="Peak_Frequency_Hz").axes[0].get_ylabel() == "Peak frequency (kHz)"


def test_classes_named_like_each_other_stay_apart(numbers, tmp_path):
    path = features_file(tmp_path / "1.h5", 40, cluster=np.repeat(["1", "2"], [10, 30]))
    bins = numbers(path, kind="overview", by="channel", panels_by="cluster")
    assert bins.groupby(["panel", "class"]).hits.sum().tolist() == [5, 5, 15, 15]


def test_every_figure_of_hits_takes_keep():
    figures = FIGURES["hits"] | FIGURES["events"]
    assert {kind for kind in figures if "keep" not in figures[kind].options} <= {"sensitivities"}


@pytest.mark.parametrize("kind", ["scatter", "overview", "b-value"])
def test_keep_draws_what_filter_keeps(numbers, features, tmp_path, kind):
    keep = ["time_s < 30 or stage == Yield", "counts >= 3"]
    api.filter(features, tmp_path / "kept.h5", keep=keep)
    assert numbers(features, kind=kind, keep=keep).equals(numbers(tmp_path / "kept.h5", kind=kind))


def test_ranges_hold_their_lower_edge_and_are_named_in_customary_units(numbers, features):
    dots = numbers(features, kind="scatter", panels_by="time_s:20,50,500", by="ra_s_per_v:0.01")
    assert dots.groupby(["panel", "class"], sort=False).size().to_dict() == {
        ("< 20 s", "< 10 ms/V"): 400,
        ("20–50 s", "< 10 ms/V"): 600,
        ("50–500 s", "≥ 10 ms/V"): 1000,
    }
    boxes = numbers(features, by="time_s", features=["counts"])
    assert boxes["class"].tolist() == ["< 20 s", "20–40 s", "40–60 s", "60–80 s", "≥ 80 s"]


def test_each_stage_has_its_own_b_value(numbers, tmp_path):
    quantiles = np.random.default_rng(0).permutation((np.arange(1000) + 0.5) / 1000)
    db = 40 - 20 * np.log10(np.tile(quantiles, 2)) / np.repeat([1.5, 0.8], 1000)
    path = features_file(tmp_path / "A.h5", amplitude_db=db)
    fits = numbers(path, kind="b-value", by="stage").query("series == 'all'").set_index("class")
    assert fits.b.to_dict() == pytest.approx({"elastic": 1.5, "yield": 0.8}, abs=0.02)
    figure = api.figure(path, kind="b-value", panels_by="stage", letters=True)
    assert sorted(titles(figure))[1].startswith("(b) stage: yield, b = 0.80")
    assert "Stress (MPa)" in texts(figure)


def test_the_overview_by_channel_has_one_load(numbers, tmp_path):
    path = specimen_file(tmp_path / "A.h5", channels=3)
    bins = numbers(path, kind="overview", by="channel")
    assert bins.groupby("class").hits.sum().to_dict() == {1: 400, 2: 400, 3: 400}
    load, rate, _ = api.figure(path, kind="overview", by="channel").axes
    assert (len(load.lines), len(rate.lines)) == (1, 3)


def test_ra_af_by_stage_on_linear_axes(features):
    figure = api.figure(features, kind="ra-af", panels_by="stage", log=False)
    assert titles(figure) == ["stage: elastic", "stage: yield"]
    assert figure.axes[1].get_xscale() == "linear"
    assert set(figure.axes[1].collections[0].get_offsets()[:, 0]) == {40}


def test_all_panels_have_the_first_ones_scale(features):
    first, second = api.figure(features, y="counts", log=True, panels_by="stage").axes[:2]
    heights = [axes.transScale.transform([[1, 1], [1, 10]])[:, 1] for axes in (first, second)]
    np.testing.assert_allclose(heights, [[0, 1], [0, 1]])


def test_locations_by_stress_level(numbers, tmp_path):
    places = dict(
        zip(("x_mm", "y_mm", "z_mm"), np.random.default_rng(0).random((3, 90)), strict=True)
    )
    stress_pa = np.r_[1e6 * np.arange(80), np.full(10, np.nan)]
    path = features_file(tmp_path / "A.h5", 90, stress_pa=stress_pa, **places)
    figure = api.figure(path, kind="locations", panels_by="stress_pa:30e6")
    assert titles(figure) == ["< 30 MPa\n30 events", "≥ 30 MPa\n50 events"]
    assert "90 events, 80 drawn" in figure.get_suptitle()
    assert figure.axes[-1].get_xlim()[1] == pytest.approx(api.read_table(path).time_s[79])


def test_files_of_one_test_are_overlaid_and_its_parts_are_pooled(numbers, tmp_path):
    def file(name, **columns):
        table = {"specimen": ["A"] * 3, "time_s": [1.0, 2, 3], "amplitude_db": [50.0, 60, 70]}
        return hits_file(tmp_path / name, table | {"channel": [1] * 3} | columns, kind="features")

    first = file("low.h5")
    again = numbers([first, file("high.h5", time_s=[1.1, 2.1, 3.1])], kind="overview")
    assert again.groupby("class").hits.sum().to_dict() == {"high.h5": 3, "low.h5": 3}
    assert set(numbers([first, file("copy.h5")])["class"]) == {"copy.h5", "low.h5"}
    both = [first, tmp_path / "high.h5"]
    for kind in ("timing", "stages"):
        with pytest.raises(api.AecliError, match="count them twice"):
            numbers(both, kind=kind)
    with pytest.raises(api.AecliError, match="count them twice"):
        api.view(both, tmp_path / "page.html")
    parts = [first, file("later.h5", time_s=[4.0, 5, 6]), file("other.h5", channel=[2] * 3)]
    assert set(numbers(parts, kind="scatter")["class"]) == {"all hits"}


@pytest.mark.parametrize(
    "flags", [{"by": "stage"}, {"by": "stage", "panels": True}, {"panels_by": "stage"}]
)
def test_a_density_of_overlapping_files_can_be_divided_only_by_file(features, tmp_path, flags):
    copy = shutil.copy(features, tmp_path / "copy.h5")
    with pytest.raises(api.AecliError, match="Give one of them, or only --by file"):
        api.figure([features, copy], kind="density", **flags)


def test_overlaid_files_do_not_hide_each_other(tmp_path):
    paths = [features_file(tmp_path / "all.h5", 200), tmp_path / "late.h5"]
    api.filter(*paths, keep="time_s > 50")
    under, over = api.figure(paths, kind="overview").axes[2].lines
    assert under.get_linewidth() > 2 * over.get_linewidth()
    (dots,) = api.figure(paths, kind="scatter").axes[0].collections
    assert (dots.get_offsets()[200:, 0] > 50).all()  # the smaller file's are all on top


def test_a_hit_by_its_id_is_said_to_be_clipped(aecli, tmp_path):
    burst = np.sin(np.arange(500.0)) * np.hanning(500)
    waveforms = Waveforms.from_rows([burst, np.clip(3 * burst, -1, 1)], 1e6)
    path = hits_file(tmp_path / "A.h5", {"clipped": [False, True]}, waveforms)
    for number, hit_id in enumerate(api.read_table(path).hit_id, 1):
        aecli("plot", path, "--hit", hit_id, "-o", tmp_path / "out.svg")
        svg = (tmp_path / "out.svg").read_text("utf-8")
        assert f"hit {number} " in svg and ("Clipped" in svg) == (number == 2)


def test_width_and_limits(features):
    limits = {"stress": "0,60"}
    figure = api.figure(features, kind="overview", width_mm=85, xlim=(10, 20), limits=limits)
    assert figure.get_figwidth() == pytest.approx(85 / 25.4)
    assert {axes.get_xlim() for axes in figure.axes} == {(10, 20)}
    assert figure.axes[0].get_ylim() == (0, 60)
    assert api.figure(features, kind="b-value", ylim=(0, 3)).axes[2].get_ylim() == (0, 3)


def test_crowded_tick_labels_are_thinned_or_turned(tmp_path):
    names = np.resize([f"specimen {n}" for n in range(12)], 60)
    path = features_file(tmp_path / "A.h5", 60, rock=names, counts=100_000 + np.arange(60))
    for x in ("rock", "counts"):
        figure = api.figure(path, x=x, width_mm=60)
        figure.draw_without_rendering()
        labels = figure.axes[0].get_xticklabels()
        assert not crowded_axes(figure)
        assert len(labels) == 12 or x == "counts"


@styled()
def test_the_layout_survives_an_empty_line_and_breaks_a_long_label():
    figure = new_figure(1.5)
    for axes in figure.subplots(1, 2):
        axes.plot([], [], "o", clip_on=False)
    axes.set_ylabel("Balanced accuracy in validation")
    figure.draw_without_rendering()
    assert axes.get_position().width > 0.35
    assert axes.yaxis.label.get_window_extent().y1 < figure.bbox.y1


@styled()
def test_the_cells_of_a_table_do_not_overlap_in_one_column():
    cells = {"layer": "branch 1, block 1", "operation": "kernel 3, stride 1, selu, attention eca"}
    with of_width(85):
        figure = table_figure({name: np.array([cell] * 2) for name, cell in cells.items()})
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert all(box.count_overlaps(boxes) == 1 and box.x1 < figure.bbox.x1 for box in boxes)


def test_colours_are_distinct():
    assert not {*STAGE_COLOURS.values()} & {*MECHANISM_COLOURS.values()}
    colours = class_colours([f"rock {letter}" for letter in "abcdefghijklmnop"]).values()
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], float)
    apart = np.linalg.norm(rgb[:, None] - rgb, axis=2)
    assert np.sort(apart, axis=1)[:, 1].min() > 50  # neighbours on a ramp of 16 are about 20 apart
