"""The study report and a summary's figures, of simulated specimens."""

import re
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest

from aecli.records.location import PLACE, Geometry, Located
from aecli.records.meta import Meta
from aecli.report.quantities import described
from aecli.settings.plot import PlotSettings
from aecli.settings.results import SummarizeSettings
from aecli.steps.plot import figure, plot
from aecli.steps.summaries.summarize import summarize
from aecli.store.events import write_events
from tests.builders import history, hits_file
from tests.report.test_over_time import specimen_file

HOSTILE = "<script>../$x$"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One specimen with a load curve, and three with neither a curve nor times."""
    folder = tmp_path_factory.mktemp("study")
    paths = [specimen_file(folder / "A.h5")]
    for count, name, rock in ((200, HOSTILE, "granite"), (10, "C", "shale"), (30, "D", "shale")):
        table = {
            "specimen": [name] * count,
            "rock": [rock] * count,
            "counts": count**2 + np.arange(count),
        }
        paths.append(hits_file(folder / f"{count}.h5", table, kind="features", labels=["rock"]))
    settings = SummarizeSettings(
        by="rock", report=folder / "study.html", figures=folder / "figures", figure_format="svg"
    )
    summarize(paths, folder / "summary.h5", settings)
    return folder


def test_a_users_matplotlibrc_changes_no_figure(study, tmp_path):
    users = {"figure.autolayout": True, "font.size": 20, "axes.facecolor": "yellow"}
    for name, style in (("plain", {}), ("styled", users)):
        out = tmp_path / name
        settings = SummarizeSettings(report=out / "study.html", figures=out, figure_format="svg")
        with matplotlib.rc_context(style):
            summarize([study / "10.h5", study / "30.h5"], out / "summary.h5", settings)
    plain, styled = (tmp_path / name / "study-specimens.svg" for name in ("plain", "styled"))
    assert plain.read_bytes() == styled.read_bytes()


def test_tables_have_captions_of_their_own_and_short_times_keep_their_digits(study):
    captions = re.findall("<caption>(.*?)</caption>", (study / "study.html").read_text("utf-8"))
    assert len(set(captions)) == len(captions) > 2
    assert [*map(described("start_s").text, (0.2643, 6618.94))] == ["0.264", "6,618.9"]


def test_the_page_is_offline_and_has_the_tables_and_figures(study):
    page = (study / "study.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert {address[:5] for address in re.findall(r'src="([^"]*)', page)} == {"data:"}
    words = " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())
    for expected in (
        "Simulated data",
        f"Specimen {HOSTILE}",
        "post-peak",
        "Hits 300 ± 141 200; 400",
    ):
        assert expected in words
    assert page.count("<img") == len(list((study / "figures").iterdir()))


def test_each_figure_is_saved_singly(study):
    names = {path.stem for path in (study / "figures").iterdir()}
    assert names >= {"study-groups", "study-specimens", "A-stages", "A-overview", "A-b-value"}


def test_a_specimen_of_picks_and_events_has_the_b_value_figure_of_its_events(tmp_path):
    time_s, db = np.arange(100.0), 40 + np.random.default_rng(0).exponential(9, 100)
    events = {"specimen": np.full(100, "A"), "time_s": time_s, "event": np.arange(100)}
    picks = hits_file(tmp_path / "picks.h5", events, kind="features")
    events |= {"amplitude_db": db, "hits": np.ones(100, int), "status": np.full(100, "poor_fit")}
    events |= dict.fromkeys((*PLACE, "error_m"), np.full(100, np.nan))
    sensors = {"channel": np.arange(3)} | dict.fromkeys(PLACE, np.zeros(3))
    located = Located({"A": Geometry(sensors)}, {"specimen": np.array(["A"])})
    batch = events, {"event": events["event"], "hit_id": events["event"]}
    write_events(tmp_path / "events.h5", [batch], lambda: located, Meta(), {}, history())
    settings = SummarizeSettings(figures=tmp_path / "figures", figure_format="svg")
    summarize([picks, tmp_path / "events.h5"], tmp_path / "summary.h5", settings)
    assert (tmp_path / "figures" / "A-b-value.svg").exists()


def test_long_names_of_groups_leave_room_for_the_panels(tmp_path):
    rocks = [f"{name}, weathered and saturated with brine" for name in ("granite", "shale", "tuff")]
    table = {
        "specimen": [f"S{number}" for number in range(6) for _ in range(60 + number)],
        "rock": [rocks[number % 3] for number in range(6) for _ in range(60 + number)],
    }
    table["amplitude_db"] = 40 + np.random.default_rng(0).exponential(9, len(table["rock"]))
    table["time_s"], table["counts"] = np.arange(375.0) ** 1.1, np.arange(375)
    path = hits_file(tmp_path / "A.h5", table, kind="features", labels=["rock"])
    summarize(path, tmp_path / "summary.h5", SummarizeSettings(by="rock"))
    drawn = figure(tmp_path / "summary.h5")
    drawn.draw_without_rendering()
    assert min(axes.bbox.height for axes in drawn.axes) > 0.8 * drawn.dpi


def test_the_groups_figure_has_each_specimen_and_mean(study, tmp_path):
    plot(study / "summary.h5", tmp_path / "out.csv", PlotSettings(features=("hits",)))
    table = pd.read_csv(tmp_path / "out.csv")
    means = table.query("series == 'group'").set_index("group")["mean"]
    assert means.to_dict() == {"granite": 300, "shale": 20}
    assert sorted(table.value.dropna()) == [10, 30, 200, 400]


@pytest.mark.parametrize(
    ("column", "value", "printed"),
    [
        ("modulus_pa", 52.34e9, "Modulus (GPa) 52.3"),
        ("stiffness_n_per_m", 0.9996e6, "Stiffness (kN/mm) 1.00"),
        ("duration_s", 1234.5, "Duration (s) 1,234"),
        ("total_energy_aj", 9.999e8, "Total energy (aJ) 1.00×10⁹"),
        ("band_share_300k_up", 0.25, "Hits at ≥ 300 kHz (%) 25.0"),
        ("yield_start_load_share", -0.001, "Yield starts at (% of peak) 0"),
    ],
)
def test_a_summarys_columns_are_printed_in_customary_units(column, value, printed):
    assert f"{described(column).label} {described(column).text(value)}" == printed
