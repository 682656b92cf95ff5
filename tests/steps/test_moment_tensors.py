from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aecli import AecliError, figure, moment_tensors, plot, read_table, summarize
from aecli.events.tensors import normals_of
from aecli.records.location import TENSOR, Shape
from aecli.sources.geometry import read_sensors
from benchmarks import tensor_accuracy
from benchmarks.trials import tensors as trials
from benchmarks.trials.tensors import angles_deg, cracks, first_motions, located, matrices
from tests.events.cores import geometry

RANDOM = np.random.default_rng(7)
TURNS = 2.4 * np.arange(12)
NORMALS = np.column_stack([np.cos(TURNS), np.sin(TURNS), 0 * TURNS])
SENSORS = 25 * NORMALS + np.outer(np.linspace(12, 88, 12), [0, 0, 1])
SOURCES = RANDOM.uniform((-15, -15, 20), (15, 15, 80), (90, 3))
KINDS = np.resize(["shear", "tensile", "compaction"], 90)
TENSORS = cracks(RANDOM, KINDS, 180)
VOLTS = first_motions(TENSORS, SOURCES, SENSORS, NORMALS)
NOISE = RANDOM.normal(1, 0.05, VOLTS.shape)
GAINS = np.array([1, 0.3, 1, 1, 3, 1, 1, -1, 1, 1, 1, 1])


def events_file(folder, volts, sensors=SENSORS, **settings):
    times_s = np.linalg.norm(SOURCES[:, None] - sensors[:, :3], axis=2) / 5e6
    return located(folder, sensors, times_s, volts, **settings or {"cylinder_mm": (50, 100)})


def fitted(file, **settings):
    result = moment_tensors(file, file.with_name("tensors.h5"), **settings)
    return read_table(file.with_name("tensors.h5")), result.sensors["sensitivity"]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """With planted gains. Event 1 has six first motions, and events 2 to 4 are noise."""
    volts = VOLTS * NOISE * GAINS
    volts[0, 6:] = np.nan
    volts[1:4] = np.random.default_rng(0).normal(0, 0.02, (3, 12))
    file = events_file(tmp_path_factory.mktemp("planted"), volts)
    fitted(file)
    return file.with_name("tensors.h5")


def test_exact_first_motions_give_the_tensor_in_volt_metres(tmp_path):
    events, sensitivity = fitted(events_file(tmp_path, VOLTS))
    np.testing.assert_allclose(matrices(events), TENSORS / 1e3, atol=2e-6)
    assert events["mechanism"].tolist() == KINDS.tolist()
    assert events["tensor_misfit"].max() < 1e-3
    np.testing.assert_allclose(sensitivity, 1, atol=1e-3)


def test_first_motions_without_their_signs_are_warned_of(aecli, tmp_path):
    said = aecli("moment-tensors", events_file(tmp_path, abs(VOLTS)), "-o", tmp_path / "t.h5")
    assert "all have one sign" in said.err


def test_with_no_coupling_or_incidence_it_is_plain_least_squares(tmp_path):
    volts = first_motions(TENSORS, SOURCES, SENSORS, None) * NOISE
    file = events_file(tmp_path, volts)
    events, _ = fitted(file, coupling=False, incidence=False)
    for row, place in enumerate(events[["x_m", "y_m", "z_m"]].to_numpy()[:10]):
        kernel = first_motions(np.eye(9).reshape(9, 3, 3), place[None], SENSORS / 1e3, None).T
        tensor = np.linalg.lstsq(kernel, volts[row])[0]
        np.testing.assert_allclose(matrices(events)[row].ravel(), tensor, rtol=1e-6, atol=1e-10)
        misfit = np.linalg.norm(volts[row] - kernel @ tensor) / np.linalg.norm(volts[row])
        assert events["tensor_misfit"][row] == pytest.approx(misfit)
    assert (fitted(file, incidence=False)[1] == 1).all()  # alike sensors gain nothing


def test_planted_gains_are_found_and_the_inverted_sensor_is_named(aecli, planted, tmp_path):
    said = aecli("moment-tensors", planted.with_name("events.h5"), "-o", tmp_path / "t.h5")
    assert "Channel 8 has inverted polarity" in said.err
    assert "Channel 8 has inverted polarity" in aecli("info", tmp_path / "t.h5").out
    aecli("export", tmp_path / "t.h5", "--table", "sensors", "-o", tmp_path / "sensors.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "sensors.csv")["sensitivity"], GAINS, 0.05)
    events = read_table(planted)[4:]
    assert events["mechanism"].tolist() == KINDS[4:].tolist()
    misses_deg = angles_deg(matrices(events), TENSORS[4:])
    assert np.mean(misses_deg < events["tensor_error_deg"]) >= 0.95
    assert events["tensor_error_deg"].median() < 4 * np.median(misses_deg)


def test_a_second_fit_keeps_nothing_of_the_first(planted, tmp_path):
    moment_tensors(planted, tmp_path / "again.h5", coupling=False)
    moment_tensors(planted.with_name("events.h5"), tmp_path / "once.h5", coupling=False)
    pd.testing.assert_frame_equal(*(read_table(tmp_path / f"{n}.h5") for n in ("again", "once")))


def test_an_event_that_cannot_constrain_a_tensor_has_only_a_status(planted):
    events = read_table(planted)[:4]
    assert events["tensor_status"].tolist() == ["too_few_sensors", *["poor_fit"] * 3]
    assert events[[*TENSOR, "dc_share", "dip_1_deg"]].isna().all(axis=None)
    assert not events["mechanism"][1:].isin(KINDS).any()
    with pytest.raises(AecliError, match="no tensor for event 1: fewer than 7"):
        figure(planted, kind="beachball", event=1)


@pytest.mark.parametrize("gains", [abs(GAINS), GAINS])
def test_with_too_few_first_motions_the_rightly_wired_signs_give_the_mechanism(tmp_path, gains):
    volts = VOLTS * NOISE
    volts[:30, ::2] = np.nan
    sound = read_table(events_file(tmp_path, volts))
    (other := tmp_path / "other").mkdir()
    events, _ = fitted(events_file(other, volts * gains))
    assert set(events["tensor_status"][:30]) == {"too_few_sensors"}
    assert events["mechanism"][:30].tolist() == sound["mechanism"][:30].tolist()
    assert np.sum(events["mechanism"][:30] == KINDS[:30]) > 15
    assert events["polarity"].equals(sound["polarity"])


def test_first_motions_of_pure_noise_give_no_tensor(tmp_path):
    events, sensitivity = fitted(events_file(tmp_path, NOISE - 1))
    assert "solved" not in set(events["tensor_status"]) and (sensitivity == 1).all()


def test_clipped_first_motions_and_mere_signs_are_not_fitted(tmp_path):
    events, _ = fitted(events_file(tmp_path, VOLTS.clip(-0.06, 0.06)))
    solved = events["tensor_status"] == "solved"
    assert solved.mean() > 0.9 and (abs(VOLTS[solved]) > 0.06).any(axis=1).sum() > 20
    np.testing.assert_allclose(matrices(events)[solved], TENSORS[solved] / 1e3, atol=2e-5)
    row = np.argmax(solved * (abs(VOLTS) > 0.06).sum(axis=1))
    fit = figure(tmp_path / "tensors.h5", kind="beachball", event=int(row) + 1).axes[1]
    predicted, measured = np.vstack([line.get_xydata() for line in fit.lines[:2]]).T
    assert len(measured) == np.sum(abs(VOLTS[row]) < 0.0594) < 12
    np.testing.assert_allclose(predicted, measured, atol=0.5)
    assert "solved" not in set(fitted(events_file(tmp_path, np.sign(VOLTS)))[0]["tensor_status"])


def test_clipping_is_found_outside_the_sample_and_below_a_stray(tmp_path, monkeypatch):
    monkeypatch.setattr("aecli.steps.location.moment_tensors._SAMPLE_EVENTS", 2)
    volts = VOLTS.copy()
    volts[40:43] = (30 * volts[40:43]).clip(-0.5, 0.5)
    volts[50, 0] = 0.6
    events, _ = fitted(events_file(tmp_path, volts), coupling=False)
    assert events["first_motions"].tolist() == (abs(volts) < 0.495).sum(axis=1).tolist()


@pytest.mark.parametrize("lack", ["sensors", "first motions"])
def test_where_no_tensor_can_be_had_the_signs_keep_their_mechanism(aecli, tmp_path, lack):
    few = lack == "sensors"
    file = events_file(tmp_path, *((VOLTS[:, ::2], SENSORS[::2]) if few else (VOLTS * np.nan,)))
    assert "tensor" in aecli("moment-tensors", file, "-o", tmp_path / "t.h5").err
    events = read_table(tmp_path / "t.h5")
    assert set(events["tensor_status"]) == {"poor_array" if few else "too_few_sensors"}
    assert events["mechanism"].equals(read_table(file)["mechanism"])


def test_events_of_release_0_2_are_sent_back_to_locate(aecli, tmp_path):
    old = Path(__file__).parents[1] / "schema_2" / "events.h5"
    assert "locate again" in aecli("moment-tensors", old, "-o", tmp_path / "t.h5", code=1).err


def test_the_sensors_own_normals_go_before_those_of_the_shape(tmp_path):
    tilted = NORMALS + np.array([0, 0, 0.75])
    volts = first_motions(TENSORS, SOURCES, SENSORS, tilted / 1.25)
    events, _ = fitted(events_file(tmp_path, volts, np.hstack([SENSORS, tilted])), coupling=False)
    np.testing.assert_allclose(matrices(events), TENSORS / 1e3, atol=2e-6)


def test_normals_are_those_of_the_nearest_face():
    on_core = normals_of(geometry([(0, 0.025, 0.05), (0.01, 0, 0.1), (0.01, 0, -0.02)]))
    np.testing.assert_allclose(abs(on_core), [(0, 1, 0), (0, 0, 1), (0, 0, 1)], atol=1e-9)
    box = Shape((0, 0, 0), (1, 1, 1))
    assert normals_of(geometry([(1, 0.5, 0.9)], box)).tolist() == [[1, 0, 0]]
    assert normals_of(geometry([(1, 0.5, 0.9), (0.5, 0.5, 0.5)], box)) is None


@pytest.mark.parametrize(
    ("header", "cells", "finding"), [("nx", "1", "only nx"), ("nx,ny,nz", "0,0,0", "zero length")]
)
def test_a_normal_must_be_whole(tmp_path, header, cells, finding):
    (tmp_path / "s.csv").write_text(f"channel,x_mm,y_mm,z_mm,{header}\n1,0,0,0,{cells}\n")
    with pytest.raises(AecliError, match=finding):
        read_sensors(tmp_path / "s.csv")


def test_the_figures_show_the_true_sources(planted, tmp_path):
    def numbers(kind, **settings):
        plot(planted, tmp_path / "numbers.csv", kind=kind, **settings)
        return pd.read_csv(tmp_path / "numbers.csv")

    places = numbers("hudson").groupby("class")[["u", "v"]].median()
    expected = [(4 / 9, -5 / 9), (0, 0), (-4 / 9, 5 / 9)]
    np.testing.assert_allclose(places.loc[["compaction", "shear", "tensile"]], expected, atol=0.08)
    net = numbers("stereonet").set_index("event")
    plunge_deg = np.degrees(np.arcsin(abs(np.linalg.eigh(TENSORS[4::3])[1][:, 2, 2])))
    np.testing.assert_allclose(net["t_plunge_deg"].loc[5::3], plunge_deg, atol=10)
    assert net["p_plunge_deg"].loc[5::3].isna().mean() > 0.9  # an opening has no P axis
    last = numbers("shares").iloc[-1]
    assert last["iso_share_25"] < -0.5 < 0.5 < last["iso_share_75"] and last["time_s"] > 89
    ball = numbers("beachball", event=7)
    np.testing.assert_allclose(ball["predicted_motion_v"], VOLTS[6] * GAINS, 0.15, 2e-3)
    ray = (SENSORS[0] - SOURCES[6]) / np.linalg.norm(SENSORS[0] - SOURCES[6])
    assert ray[2] < 0
    on_net = ray[:2] / np.hypot(*ray[:2]) * np.sqrt(2) * np.sin(np.arccos(-ray[2]) / 2)
    np.testing.assert_allclose(ball.loc[0, ["net_x", "net_y"]], on_net, atol=1e-3)


@pytest.mark.parametrize(("event", "axes"), [(7, {"P", "T"}), (8, {"T"}), (9, {"P"})])
def test_a_ball_shows_only_the_axes_and_planes_that_its_source_has(planted, event, axes):
    ball, _, facts = figure(planted, kind="beachball", event=event).axes
    assert {each.get_text() for each in ball.texts} & {"P", "T"} == axes
    assert ("Strike" in facts.texts[0].get_text()) == (len(axes) == 2)


def test_the_study_report_has_the_tensors(planted, tmp_path):
    summary = summarize(planted, tmp_path / "summary.h5", report=tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text()
    assert summary.checks["check"].tolist() == ["inverted_channel"]
    assert "Channel 8 has inverted polarity" in page
    iso = read_table(planted)["iso_share"].dropna()
    assert summary.specimens["events_with_tensor"] == [len(iso)]
    assert summary.specimens["median_iso_share"] == pytest.approx([iso.median()])
    assert "({:.0%} to {:.0%})".format(*iso.quantile([0.25, 0.75])).replace(
        "%", ""
    ) in page.replace("−", "-")
    for kind in ("hudson", "stereonet", "shares", "beachball", "sensitivities"):
        assert f"--kind {kind}<" in page


def test_no_random_array_is_given_wrong_tensors(tmp_path):
    assert "wrong" not in [trials.trial(seed, tmp_path).verdict for seed in range(2000, 2007)]


def test_measured_tensors_agree_with_the_published(data, tmp_path):
    kagan, _, held_out, *rest = tensor_accuracy.tensors(data / "tensors", tmp_path).values()
    assert kagan < 2 and held_out < 0.1 and all(0.25 < weak < 0.5 for weak in rest[:3])
    np.testing.assert_allclose(rest[3:], list(tensor_accuracy.PLANTED.values()), rtol=0.1)


def test_granites_blanked_signs_are_predicted(data, tmp_path):
    solved, right, majority, least, *_ = tensor_accuracy.granite(
        data / "granite-triaxial", tmp_path
    ).values()
    assert solved > 30 and right > max(78, majority + 4) and least > 0.3


def test_the_two_rows_of_rock_fault_are_refused(data, tmp_path):
    counts = tensor_accuracy.rock_fault(data / "rock-fault", tmp_path)
    assert counts.pop("events that are poor_array") >= 20
    assert set(counts) <= {"events that are not_located"}
