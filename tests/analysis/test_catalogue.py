"""A catalogue in numbers, on simulated planes, fractals and rates, and on the two granites."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import aecli
from aecli.analysis import catalogue_windows, timing
from aecli.analysis.b_value import b_positive, fit_law
from aecli.analysis.catalogue import places_of
from aecli.analysis.dimension import correlation_dimension, range_m
from aecli.analysis.fault import find_fault
from aecli.errors import AecliError
from aecli.records.location import PLACE, TENSOR, Shape
from aecli.records.tables import take
from benchmarks.trials.faults import fractal, true_dimension
from tests.builders import hits_file


def scattered(count, seed=0, size=(0.04, 0.04, 0.1)):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, (count, 3)) * size


def plane(count, strike_deg=30, dip_deg=60, sigma=1e-3):
    """It runs along its strike, and goes down to the right of that."""
    random, (strike, dip) = np.random.default_rng(1), np.radians([strike_deg, dip_deg])
    along = np.array([np.sin(strike), np.cos(strike), 0])
    down = np.array([np.cos(strike) * np.cos(dip), -np.sin(strike) * np.cos(dip), -np.sin(dip)])
    across = random.normal(0, sigma, (count, 1)) * np.cross(along, down)
    return random.uniform(-0.02, 0.02, (count, 2)) @ [along, down] + across


def events(amplitude_db, clipped=None):
    count = len(amplitude_db)
    return {
        "time_s": np.arange(float(count)),
        "amplitude_db": amplitude_db,
        "threshold_db": np.full(count, np.nan),
        "clipped": np.zeros(count, bool) if clipped is None else clipped,
    }


def amplitudes(count, b=1.4):
    return 40 + np.random.default_rng(0).exponential(20 / b / np.log(10), count)


def granite(data, name):
    return pd.read_csv(data / name / "catalogue.csv")


@pytest.mark.parametrize(("strike_deg", "dip_deg"), [(30, 60), (200, 25), (310, 85)])
def test_a_fault_is_measured_among_as_many_scattered_events(strike_deg, dip_deg):
    found = find_fault(np.vstack([plane(1000, strike_deg, dip_deg), scattered(1000)]))
    assert abs(found.strike_deg - strike_deg) < 3 * found.strike_error_deg < 3
    assert abs(found.dip_deg - dip_deg) < 3 * found.dip_error_deg < 1.5
    assert abs(found.thickness_m - 3.92e-3) < 3 * found.thickness_error_m < 0.8e-3
    assert found.share == pytest.approx(0.5, abs=0.05)


def test_a_level_fault_has_no_strike():
    found = find_fault(np.vstack([plane(500, dip_deg=0), scattered(200)]))
    assert np.isnan(found.strike_deg) and found.dip_deg < 1


@pytest.mark.parametrize(
    "places_m",
    [
        scattered(3000),
        scattered(3000, size=(0.03, 0.03, 0.03)).round(3) * 2,
        scattered(3000, size=(0.1, 0.01, 0.1)),
        np.vstack([scattered(500, size=(0.002, 0.002, 0.08)), scattered(300, 1)]),
        scattered(3, 2).repeat(300, 0) + scattered(900, size=(0.004,) * 3),
        plane(500, sigma=0),
        plane(30),
        np.zeros((200, 3)),
    ],
    ids=["diffuse", "on a grid", "plate", "pipe", "clusters", "given plane", "few", "one place"],
)
def test_no_fault_is_made_of(places_m):
    assert find_fault(places_m) is None


@pytest.mark.parametrize("box", [None, Shape((-0.02, -0.02, -0.05), (0.02, 0.02, 0.05))])
def test_friction_at_the_platens_is_no_fault_and_hides_none(box):
    ends = scattered(1600, 3, (0.04, 0.04, 0.004)) + np.outer([-1, 1] * 800, [0, 0, 0.048])
    assert find_fault(np.vstack([ends, scattered(1000)]), box) is None
    found = find_fault(np.vstack([ends, scattered(1000), plane(500)]), box)
    assert found.dip_deg == pytest.approx(60, abs=1.5)


@pytest.mark.parametrize("decimals", [3, 4, 9])
def test_events_that_were_given_one_height_are_no_fault_and_hide_none(decimals):
    cloud = np.vstack([scattered(500, 3) * [1, 1, 0], scattered(1000)])
    assert find_fault(cloud.round(decimals)) is None
    found = find_fault(np.vstack([cloud, plane(500)]).round(decimals))
    assert found.dip_deg == pytest.approx(60, abs=1.5)


@pytest.mark.parametrize(
    ("header", "per_m", "error"),
    [
        ("{}_mm", 1e3, {"error_mm": np.resize([2.5, -999, -1], 501)}),
        ("{} position [cm]", 100, {"error_m": 2.5e-3}),
    ],
)
def test_times_and_places_alone_are_a_catalogue_less_its_placeholders(
    tmp_path, header, per_m, error
):
    places = np.vstack([per_m * plane(400), np.outer([0, -999] * 50 + [9999], [1, 1, 1])])
    table = pd.DataFrame(places, columns=map(header.format, "xyz"))
    table.assign(time_s=table.index / 7, **error).to_csv(tmp_path / "a.csv", index=False)
    aecli.acquire(tmp_path / "a.csv", tmp_path / "a.h5")
    row = pd.DataFrame(aecli.summarize(tmp_path / "a.h5", tmp_path / "s.h5").specimens).iloc[0]
    assert (row.located_events, row.location_error_m) == (400, 2.5e-3)
    assert row.correlation_dimension == pytest.approx(2.1, abs=0.15)
    assert abs(row.fault_thickness_m - 3.92e-3) < 3 * row.fault_thickness_error_m < 1.5e-3


def test_a_placeholder_is_not_drawn_but_an_event_of_our_own_may_lie_at_the_origin(tmp_path):
    table = {
        name: np.array([-999.0, 0, 1, z]) for name, z in (("x_mm", 1), ("y_mm", 1), ("z_mm", 2))
    }
    assert np.isfinite(places_of(table, are_events=True)).all()
    file = hits_file(tmp_path / "a.h5", table | {"time_s": np.arange(4.0)})
    assert "1 of 4 events located" in aecli.figure(file, kind="density").get_suptitle()


@pytest.mark.parametrize("marker_mm", [-999, 999, -999.9, -9990, 9999, -999e3, 1e30])
def test_a_marker_in_one_coordinate_is_no_place(marker_mm):
    places_mm = 1e3 * scattered(30)
    places_mm[:20, 2] = places_mm[20, 0] = marker_mm
    found = places_of(dict(zip(("x_mm", "y_mm", "z_mm"), places_mm.T, strict=True)), False)
    assert np.isnan(found[:21]).all() and found[21:] == pytest.approx(places_mm[21:] / 1e3)


@pytest.mark.parametrize("x_mm", [[0, 400, 950, 999], [-2000, -999, 5, 7], [1, 2, 3, 99.9]])
def test_a_true_coordinate_that_looks_like_a_marker_stays(x_mm):
    table = {"x_mm": np.array(x_mm), "y_mm": np.arange(4.0) + 10, "z_mm": np.full(4, 999.0)}
    assert np.isfinite(places_of(table, are_events=False)).all()


def test_a_catalogue_with_a_few_columns_of_tensors_gets_its_report(tmp_path):
    table = dict(zip((*PLACE, *TENSOR), scattered(27).reshape(9, 9), strict=True))
    table |= {"time_s": np.arange(9.0), "iso_share": np.linspace(0, 0.4, 9)}
    table |= {"shear_misclass_chance": np.zeros(9), "mechanism": np.full(9, "shear")}
    file = hits_file(tmp_path / "a.h5", table, labels=["mechanism"])
    summary = aecli.summarize(file, tmp_path / "s.h5", report=tmp_path / "study.html")
    assert summary.specimens["median_iso_share"] == pytest.approx([0.2])
    page = (tmp_path / "study.html").read_text("utf-8")
    assert "--kind mechanisms" in page and "--kind hudson" not in page


def test_windows_keep_one_range_until_the_location_error_outgrows_it():
    points = plane(1000) * np.linspace(1, 2, 1000)[:, None]
    errors = np.repeat([1e-3, 8e-3], [750, 250])
    lows = catalogue_windows.clouds(np.arange(1e3), points, errors, None, None, None)
    assert len(set(lows["dimension_from_m"][:3])) == 1 and lows["dimension_from_m"][-1] == 8e-3


def test_events_that_were_moved_onto_a_face_are_no_fault():
    box = Shape((-0.02, -0.02, -0.05), (0.02, 0.02, 0.05))
    assert find_fault(np.clip(scattered(2000) * [2, 1, 1], box.low_m, box.high_m), box) is None


@pytest.mark.parametrize("name", ["a line", "Sierpiński's triangle", "a plane", "a volume"])
def test_known_sets_have_their_dimension(name):
    points = fractal(np.random.default_rng(0), name, 2000)
    found = correlation_dimension(points, (1.5e-3, 6e-3))
    assert found.value == pytest.approx(true_dimension(name), rel=0.05)
    radii, distances = np.geomspace(1.5e-3, 6e-3, 8), pdist(points)
    pairs = [np.sum(distances <= radius) for radius in radii]
    assert found.value == pytest.approx(np.polyfit(np.log(radii), np.log(pairs), 1)[0], abs=2e-3)


def test_the_range_starts_at_the_location_error_unless_that_blurs_the_whole_cloud():
    points = scattered(500)
    assert range_m(points, np.full(500, 6.01e-3), None)[0] == 6.1e-3
    assert range_m(points, np.full(500, 30e-3), None) is None
    assert range_m(points, np.full(500, 30e-3), (2, 10)) == (2e-3, 10e-3)


@pytest.mark.parametrize("step_db", [0, 1])
def test_b_positive_holds_where_weak_events_are_missed_and_strong_ones_clipped(step_db):
    db = amplitudes(100_000)
    db = db[db > 40 + 12 * (np.arange(len(db)) > 20_000)]
    db = np.minimum(db.round() if step_db else db, 75)
    assert fit_law(events(db, db == 75), 41).b < 1.0
    assert b_positive(events(db, db == 75)).b == pytest.approx(1.4, abs=0.05)


def test_windows_use_no_later_event():
    whole, points = events(amplitudes(1500)), plane(1500) * np.linspace(1, 2, 1500)[:, None]

    def windows(count):
        own, errors = take(whole, slice(count)), np.linspace(1e-3, 9e-3, 1500)[:count]
        clouds = catalogue_windows.clouds(own["time_s"], points[:count], errors, None, None, None)
        tables = clouds, catalogue_windows.b_values(own, None, None)
        return [pd.DataFrame(table).query("time_s < 899") for table in tables]

    for early, late in zip(windows(900), windows(1500), strict=True):
        assert len(early) > 2
        pd.testing.assert_frame_equal(early, late)


def test_the_exponent_of_a_rate_is_found_and_a_bend_has_none():
    random = np.random.default_rng(0)
    law = timing.power_law(timing.rates(100 * random.random(20_000) ** (1 / (1 - 0.7))))
    assert law.exponent == pytest.approx(0.7, abs=0.02) and law.end_s > 1e4 * law.start_s
    assert timing.power_law(timing.rates(random.lognormal(0, 0.5, 20_000))) is None


def test_independent_events_at_a_rising_rate_match_their_curve_and_bursts_do_not():
    time_s = np.sort(np.log(np.random.default_rng(0).uniform(1, 1e3, 20_000)))

    def excess(times):
        bins = pd.DataFrame(timing.intervals(times)).query("events > 300")
        return bins.density_per_s / bins.independent_density_per_s

    assert excess(time_s).between(0.8, 1.2).all()
    assert excess(np.sort(np.append(time_s, time_s[::2] + 1e-6))).max() > 5


def test_a_steady_rate_on_a_coarse_clock_shows_no_failure_and_no_triggering():
    time_s = np.random.default_rng(0).exponential(2e-3, 20_000).cumsum().round(3)
    assert timing.find_failure(time_s, None) is None
    bins = pd.DataFrame(timing.intervals(time_s)).query("events > 1000")
    assert len(bins) > 1
    np.testing.assert_allclose(bins.density_per_s, bins.independent_density_per_s, rtol=0.15)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """Another program's catalogue: a diffuse cloud, and then a fault."""
    places_mm = 1e3 * np.vstack([scattered(600), plane(600)])
    table = dict(zip(("x_mm", "y_mm", "z_mm"), places_mm.T, strict=True))
    table |= {"time_s": np.sort(np.random.default_rng(0).uniform(0, 100, 1200))}
    table |= {"amplitude_db": amplitudes(1200), "stage": np.repeat(["elastic", "yield"], 600)}
    return hits_file(tmp_path_factory.mktemp("core") / "A.h5", table, labels=["stage"])


def test_the_summary_and_its_report_have_the_fault_of_each_stage(core, tmp_path):
    page = tmp_path / "study.html"
    summary = aecli.summarize(core, tmp_path / "s.h5", dimension_range_mm=(4, 12), report=page)
    stages = pd.DataFrame(summary.stages).set_index("stage")
    assert stages.fault_dip_deg.tolist() == pytest.approx([np.nan, 60], abs=1, nan_ok=True)
    assert stages.correlation_dimension.tolist() == pytest.approx([2.8, 2], abs=0.2)
    assert set(stages.dimension_from_m) == {4e-3}
    text = page.read_text("utf-8")
    assert "axes turned by 150°" in text and "taken from 4 to 12 mm" in text
    assert "--kind timing" in text and len(repr(summary).splitlines()) < 10


def test_a_range_is_refused_where_it_cannot_be_used(core, tmp_path):
    bare = hits_file(tmp_path / "B.h5", {"time_s": np.arange(9.0)})
    with pytest.raises(AecliError, match="without located events"):
        aecli.summarize(bare, tmp_path / "s.h5", dimension_range_mm=(2, 10))
    with pytest.raises(AecliError, match="is not a valid range"):
        aecli.figure(core, dimension_range_mm=(10, 2))


def test_the_granite_has_the_published_exponent_and_fails_at_its_drop(data, tmp_path):
    """Patton and others (2023) give 0.699 for the energies, which go as the amplitude squared."""
    folder, labelled = data / "granite-triaxial", tmp_path / "labelled.h5"
    aecli.acquire(folder / "catalogue.csv", tmp_path / "in.h5")
    aecli.label(tmp_path / "in.h5", labelled, load=folder / "load.csv", clock_offset_s=0)
    aecli.filter(labelled, tmp_path / "early.h5", keep=["time_to_peak_s > 0"])
    row = aecli.summarize(tmp_path / "early.h5", tmp_path / "s.h5", completeness_db=47).specimens
    assert row["b_value"] / 2 == pytest.approx(0.699, abs=0.007)
    assert "drop at 8,019." in aecli.figure(labelled, kind="timing").get_suptitle()


@pytest.mark.parametrize("name", ["granite-triaxial", "granite-second"])
def test_only_the_ordinary_b_of_the_granites_collapses(data, name):
    from seismostats.analysis import BPositiveBValueEstimator

    db = granite(data, name).amplitude_db.to_numpy()
    windows = pd.DataFrame(catalogue_windows.b_values(events(db), None, None))
    lowest = windows.loc[windows.b_value.idxmin()]
    assert lowest.b_value < 0.6 and 1.2 < lowest.b_positive < 1.6
    peer = BPositiveBValueEstimator().calculate(db.round() / 20, mc=0, delta_m=0.05, dmc=0.2)
    assert b_positive(events(db.round())).b == pytest.approx(peer, rel=0.005)
