"""The figures of a test over time: overview, b-value and cycles, of simulated specimens."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import aecli as api
from aecli.records.meta import Meta, Stage
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.report.style import rendered
from aecli.settings.plot import PlotSettings
from aecli.steps.plot import figure, plot
from aecli.store.hits import write_hits
from tests.builders import history, hits_file


def specimen_file(path, time_s=None, curve=None, rock="granite", channels=1, **columns):
    """400 events in 100 s with b = 1, each heard on every channel, under a rising stress."""
    rng = np.random.default_rng(list(path.stem.encode()))
    time_s = np.sort(rng.uniform(0, 100, 400)) if time_s is None else time_s
    count = len(time_s) * channels
    table = {
        "specimen": np.full(count, path.stem),
        "rock": np.full(count, rock),
        "channel": np.tile(np.arange(channels) + 1, len(time_s)),
        "time_s": (time_s[:, None] + 1e-5 * np.arange(channels)).ravel(),
        "amplitude_db": (40 - 20 * np.log10(rng.uniform(size=len(time_s)))).repeat(channels),
        "counts": np.full(count, 3),
        "absolute_energy_aj": np.full(count, 5.0),
    } | columns
    clock_s = np.arange(0, 100.1, 0.25)
    curve = curve or {"time_s": clock_s, "stress_pa": 1e6 * clock_s, "strain": 1e-4 * clock_s}
    load = {"specimen": np.full(len(curve["time_s"]), path.stem)} | curve
    stages = [Stage(path.stem, "yield", 0, 90), Stage(path.stem, "post_peak", 90, 100)]
    meta = Meta(simulated=True, labels=["rock"], stages=stages)
    write_hits(path, "features", HitSource(meta, [Hits(table)], {"load": load}), history())
    return path


@pytest.fixture
def numbers(tmp_path):
    def call(inputs, **settings):
        plot(inputs, tmp_path / "out.csv", PlotSettings(**settings))
        return pd.read_csv(tmp_path / "out.csv", low_memory=False)

    return call


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rocks = {"A": "granite", "B": "granite", "C": "shale"}
    return [specimen_file(folder / f"{name}.h5", rock=rock) for name, rock in rocks.items()]


def texts(drawn):
    return [each.get_text() for each in drawn.findobj(Text) if each.get_visible()]


def test_rates_and_b_values_count_events(numbers, tmp_path):
    path = specimen_file(tmp_path / "A.h5", channels=3)
    bins = numbers(path, kind="overview", bin_s=10).query("series == 'activity'")
    assert (bins.hits.sum(), bins.events.sum(), bins.event_rate_hz.mean()) == (1200, 400, 4)
    fits = numbers(path, kind="b-value", completeness_db=40).query("series == 'all'")
    assert fits.events.tolist() == [400]
    apart = numbers(path, kind="overview", event_window_us=1)
    assert apart.events.sum() == 1200


def test_counts_against_strain(numbers, study):
    bins = numbers(study[0], kind="overview", activity="counts", against="strain", bin_s=10)
    bins = bins.query("series == 'activity'")
    assert bins.strain.to_numpy() == pytest.approx(1e-4 * bins.end_s)
    assert bins.counts_per_s.to_numpy() == pytest.approx(3 * bins.hit_rate_hz)
    assert bins.cumulative_counts.iloc[-1] == 1200


def test_a_burst_after_the_last_reading_of_strain_is_still_drawn(tmp_path):
    path = specimen_file(tmp_path / "A.h5", np.append(np.arange(1.0, 51), np.full(50, 100.2)))
    total = figure(path, PlotSettings(against="strain", activity="hits")).axes[2].lines[0]
    assert total.get_xydata()[-1].tolist() == pytest.approx([1, 100])  # per cent, and hits


def test_a_burst_is_not_drawn_before_its_time(tmp_path):
    time_s = np.append(np.arange(1.0, 50), 57 + np.arange(500) / 1e3)
    drawn = figure(specimen_file(tmp_path / "A.h5", time_s), PlotSettings(bin_s=10, log=False))
    rate = drawn.axes[1].collections[0].get_paths()[0].vertices
    assert 57 <= rate[rate[:, 1] > 1.1, 0].min() < 57.1
    total = drawn.axes[2].lines[0]
    assert total.get_drawstyle() == "steps-post"
    assert 57 <= total.get_xdata()[total.get_ydata() > 5 * 49].min() < 57.1


def test_the_load_breaks_at_a_gap(tmp_path):
    clock_s = np.append(np.arange(0, 10, 0.05), np.arange(20, 100, 0.05))
    path = specimen_file(tmp_path / "A.h5", curve={"time_s": clock_s, "load_n": 1e3 * clock_s})
    x, y = figure(path, PlotSettings(kind="overview")).axes[0].lines[0].get_data()
    assert np.diff(x)[np.isfinite(np.diff(y))].max() < 0.1


def test_a_burst_of_energy_gets_a_logarithmic_axis(tmp_path):
    energy_aj = np.append(np.ones(399), 1e7)
    path = specimen_file(tmp_path / "A.h5", absolute_energy_aj=energy_aj)
    for log, scale in ((None, "log"), (False, "linear")):
        assert figure(path, PlotSettings(kind="overview", log=log)).axes[2].get_yscale() == scale


def test_specimens_and_groups_overlaid_or_in_panels(study):
    overlaid = figure(study, PlotSettings(kind="overview"))
    assert len({line.get_color() for line in overlaid.axes[0].lines}) == 3
    grouped = figure(study, PlotSettings(kind="overview", by="rock", panels=True))
    loads = [axes for axes in grouped.axes if axes.get_title("left")]
    assert {axes.get_title("left"): len(axes.lines) for axes in loads} == {
        "rock: granite": 2,
        "rock: shale": 1,
    }
    assert len({line.get_color() for line in loads[0].lines}) == 2


def test_each_specimen_has_its_own_b_value(numbers, study):
    together = numbers(study, kind="b-value", panels=True).query("series == 'all'")
    alone = [numbers(path, kind="b-value").query("series == 'all'").b.item() for path in study]
    assert together.b.tolist() == alone


def test_the_kaiser_plot_has_each_cycles_ratios(numbers, tmp_path):
    clock_s = np.arange(0, 60, 0.05)
    load_n = np.interp(clock_s, [0, 10, 20, 30, 40, 50, 60], [0, 100, 0, 200, 0, 300, 0])
    rises = [(1, 10), (24.5, 30), (40 + 16 / 3, 50), (30, 32)]  # from 0.9 and 0.8 of the last top
    time_s = np.sort(np.concatenate([np.linspace(*ends, 102)[1:-1] for ends in rises]))
    path = specimen_file(tmp_path / "A.h5", time_s, {"time_s": clock_s, "load_n": load_n})
    cycles = numbers(path, kind="cycles").set_index("cycle")
    assert cycles.felicity_ratio[[2, 3]].tolist() == pytest.approx([0.9, 0.8], abs=0.03)
    assert cycles.calm_ratio.tolist() == pytest.approx([0, 0.5, 0], abs=0.02)


def test_a_sheet_spreads_its_waveforms_over_the_classes(numbers, tmp_path):
    waveforms = Waveforms.from_rows([np.sin(np.arange(200.0)) * n for n in range(1, 21)], 1e6)
    table = {"time_s": np.arange(20.0), "rock": ["a"] * 19 + ["b"]}
    path = hits_file(tmp_path / "A.h5", table, waveforms, labels=["rock"])
    peaks = numbers(path, count=4).groupby(["class", "hit"]).signal_v.max()
    assert peaks.index.tolist() == [("a", 4), ("a", 10), ("a", 16), ("b", 20)]
    assert peaks.tolist() == pytest.approx([4, 10, 16, 20], rel=0.02)


def test_records_with_no_clock_have_no_rate(tmp_path):
    table = {"event": np.arange(400) // 4, "channel": np.arange(400) % 4 + 1}
    path = hits_file(tmp_path / "A.h5", table | {"time_s": np.zeros(400)}, kind="features")
    with pytest.raises(api.AecliError, match="no clock"):
        figure(path, PlotSettings(kind="overview"))


@pytest.mark.parametrize("clock", [{}, {"time_s": np.zeros(400), "event": np.arange(400)}])
def test_hits_with_no_clock_have_a_b_value_but_no_windows(numbers, tmp_path, clock):
    db = 40 - 20 * np.log10((np.arange(400) + 0.5) / 400)  # b = 1
    table = {"time_s": np.full(400, np.nan), "amplitude_db": db} | clock
    drawn = numbers(hits_file(tmp_path / "A.h5", table, kind="features"), kind="b-value")
    assert drawn.query("series == 'all'").b.item() == pytest.approx(1, abs=0.02)
    assert "window" not in set(drawn.series)


def test_a_flag_that_cannot_be_served_gets_its_own_remedy(tmp_path):
    path = hits_file(tmp_path / "A.h5", {"time_s": np.arange(9.0)}, kind="features")
    with pytest.raises(api.AecliError, match="--length-mm"):
        figure(path, PlotSettings(against="strain"))


def test_an_old_file_whose_clock_restarts_has_no_rate_or_b_value(tmp_path):
    table = {"time_s": np.tile(np.arange(200.0), 2), "amplitude_db": 40 + np.arange(400.0) % 30}
    path = hits_file(tmp_path / "A.h5", table, kind="features", restart_s=199.0)
    for kind in ("overview", "b-value"):
        with pytest.raises(api.AecliError, match="restarts"):
            figure(path, PlotSettings(kind=kind))


def test_figure_is_what_plot_saves(study, tmp_path):
    settings = PlotSettings(kind="b-value", dpi=60)
    plot(study[0], tmp_path / "plot.png", settings)
    figure(study[0], settings).savefig(tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes() == (tmp_path / "plot.png").read_bytes()


@pytest.mark.parametrize("settings", [{"kind": "b-value"}, {"twin": True, "title": "Long " * 60}])
def test_no_title_is_cut_and_no_legend_lies_on_the_data(study, settings):
    drawn = figure(study[0], PlotSettings(**settings))
    drawn.draw_without_rendering()
    assert drawn.bbox.padded(1).contains(*drawn.get_tightbbox().max * drawn.dpi)
    assert "post-peak" in texts(drawn)
    (legend,) = drawn.legends
    for axes in drawn.axes:
        assert axes.get_legend() is None
        assert not legend.get_window_extent().overlaps(axes.get_tightbbox())


def test_many_classes_get_a_colour_bar(tmp_path):
    path = specimen_file(tmp_path / "A.h5", water=np.arange(400) % 40)
    drawn = figure(path, PlotSettings(by="water", features=("counts",)))
    assert drawn.axes[-1].get_label() == "<colorbar>"
    assert b">39 (10)<" in rendered(drawn, "svg")


@pytest.mark.parametrize(
    "arguments",
    [
        "-o out.png --kind overview --slope 10",
        "-o out.png --kind b-value --bin-s 10",
        "-o out.png --kind correlations --by rock",
        "-o out.png --kind cycles --end-s 10",
        "-o out.png --threshold-db 40",
        "-o out.png --model svm",
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(aecli, study, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert "does nothing" in aecli("plot", study[0], *arguments.split(), code=2).err
    assert not list(tmp_path.iterdir())


def test_a_flag_whose_wish_is_met_is_accepted(aecli, study, tmp_path):
    met = ("--panels", "--event-window-us", 1e3, "--dpi", 600)
    aecli("plot", study[0], "-o", tmp_path / "out.pdf", "--kind", "overview", *met)
    assert (tmp_path / "out.pdf").exists()


def test_one_config_serves_every_figure(aecli, study, tmp_path):
    (config := tmp_path / "aecli.toml").write_text(
        "[plot]\nslope = 10\ndpi = 600\nby = 'amplitude_db'\n"
    )
    output = ("-o", tmp_path / "out.csv", "--config", config)
    assert "(b-value)" in aecli("plot", study[0], "--window-hits", 60, *output).out
