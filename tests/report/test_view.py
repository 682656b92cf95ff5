"""The page of `view` in a real browser. What it counts is checked against `filter`."""

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.collection.hits import Collection
from aecli.records.conditions import Condition
from aecli.records.meta import Stage
from aecli.records.signals import Waveforms
from aecli.report.view.columns import packed_columns, rounded_down
from aecli.settings.cells import cell_parts
from aecli.settings.results import ViewSettings
from aecli.steps.view import view
from tests.browser import View, opened
from tests.builders import hits_file
from tests.shell import call

MARKUP = "</script><img src=x onerror=alert(1)>"
LABEL = "time in <b>air</b>"
ROCKS = np.array([MARKUP, "it's $(a); b or c", "Granite", "granite", ""])
HITS, LOUDEST = 600, 300


@pytest.fixture(scope="module")
def browser(chromium):
    with opened(chromium) as window:
        yield window


@pytest.fixture(scope="module")
def hits(tmp_path_factory):
    """The instrument's values differ from the waveforms', and many lie on round numbers."""
    random = np.random.default_rng(0)
    table = {
        "time_s": np.sort(random.uniform(0, 100, HITS)).round(1),
        "channel": random.integers(1, 5, HITS),
        "amplitude_db": random.uniform(40, 70, HITS).round(1).astype(np.float32),
        "duration_s": random.lognormal(-9, 2, HITS).round(5),
        LABEL: random.choice(ROCKS, HITS),
    }
    table["amplitude_db"][[LOUDEST, 9]] = 95, 25
    table["duration_s"][::7], table["duration_s"][3] = np.nan, np.inf
    tone = 1000 * np.sin(2 * np.pi * 0.125 * np.arange(128))
    rows = (tone * random.uniform(0.1, 1, (HITS, 1))).astype(np.int16)
    rows[LOUDEST] = tone
    path = tmp_path_factory.mktemp("view") / "it's <i>$(a).h5"
    stages = [Stage(path.stem, MARKUP, 0, 60)]
    return hits_file(path, table, Waveforms.from_rows(list(rows), 1e6, 1e-6), stages=stages)


@pytest.fixture(scope="module")
def page(browser, hits):
    """With no room for most of the waveforms, nor for some columns, and with few digits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aecli.report.view.page._WAVEFORM_BYTES", (20_000, 20_000))
        patch.setattr("aecli.report.view.columns._ROOM_BYTES", 16_000)
        patch.setattr("aecli.report.view.columns._MOST_FINE_VALUES", 0)
        view(hits, hits.with_name("page.html"), ViewSettings(columns=[LABEL, "RMS_v"]))
    return View(browser, hits.with_name("page.html"))


def selected_by_filter(aecli, page, source):
    """The rows that the page's flags keep, which must be as many as it says and as it drops."""
    tables = {}
    for verb in ("keep", "drop"):
        flags = page.words(f"{verb}-flags")
        aecli("filter", source, "-o", source.with_name("out.h5"), *flags)
        tables[verb] = api.read_table(source.with_name("out.h5"))
        cell = [f"--keep={each}" for each in cell_parts(page.text(f"#{verb}-cell code"))]
        if cell != [f"--keep={each}" for each in flags[1::2]]:  # the flags also name the specimen
            aecli("filter", source, "-o", source.with_name("out.h5"), *cell)
            assert api.read_table(source.with_name("out.h5")).equals(tables[verb])
    assert len(tables["keep"]) == page.count
    assert sorted(pd.concat(tables).hit_id) == sorted(api.read_table(source).hit_id)
    return tables["keep"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("digits", [1, 3, 6])
def test_rounding_down_changes_no_comparison_with_a_bound_of_as_many_digits(dtype, digits):
    random = np.random.default_rng(digits)
    drawn = random.choice([-1, 1], 200) * 10 ** random.uniform(-30, 30, 200)
    bounds = [f"{each:.{digits}g}" for each in (*drawn, 0, 1e3, -1e-3, 1e23, 0.1)]
    on = np.array(bounds).astype(float).astype(dtype)
    values = np.concatenate([on, on * 1.01, [np.inf, -np.inf]], dtype=dtype)
    near = on[on != 0]
    values = np.concatenate([values, np.nextafter(near, 0), np.nextafter(near, 2 * near)])
    rounded = np.array([float(f"{m}e{e}") for m, e in rounded_down(values, digits).T])
    for bound in bounds:
        holds = Condition.parse(f"x >= {bound}").holds({"x": values})
        np.testing.assert_array_equal(rounded >= float(bound), holds)


def test_a_box_is_marked_in_all_panels_and_selects_the_same_hits_in_filter(aecli, page, hits):
    page.drag("time", (20, 45), (60, 60))
    kept = selected_by_filter(aecli, page, hits)
    assert kept.time_s.between(19, 61).all() and kept.amplitude_db.between(44, 61).all()
    assert len(kept) == pytest.approx(HITS * 0.4 * 0.5, rel=0.2)
    assert page.trace("channels", 1)["y"] == kept.groupby("channel").size().tolist()
    assert sum(page.trace("histogram", 1)["y"]) == len(kept)
    for index, total in enumerate([HITS, len(kept)]):
        rate = page.trace("rate", index)
        assert np.dot(rate["y"], rate["width"]) == pytest.approx(total)
    assert page.trace("rate", 2)["y"][-1] == HITS
    marked = api.read_table(hits).iloc[page.trace("pair", 1)["customdata"]]
    assert len(marked) > 50 and marked.hit_id.isin(kept.hit_id).all()


def test_a_logarithmic_axis_in_microseconds_with_zeros_and_missing_values(aecli, page, hits):
    assert page.page.is_checked("#y-log") and "no positive duration_s" in page.text("#pair-note")
    page.drag("pair", (50, 30), (65, 2000))
    assert selected_by_filter(aecli, page, hits).duration_s.between(2.9e-5, 2.1e-3).all()


def test_a_box_finer_than_the_digits_holds_the_points_in_it(aecli, page, hits):
    zoom = dict(zip(("yaxis.range[0]", "yaxis.range[1]"), np.log10([119, 121]), strict=True))
    page.page.evaluate("zoom => Plotly.relayout('pair', zoom)", zoom)
    page.drag("pair", (30, 119.7), (80, 120.3))
    assert set(selected_by_filter(aecli, page, hits).duration_s) == {120e-6}


def test_other_axes_and_a_narrowed_selection_of_awkward_text(aecli, page, hits):
    page.choose("x", LABEL)
    page.choose("y", "rms_v")
    assert page.text("#pair .xtitle") == "Time in <b>air</b>"
    ticks = page.page.locator("#pair .xtick text").all_text_contents()
    assert ticks == [MARKUP, "Granite", ROCKS[1], "none"]
    page.drag("pair", (-0.4, 0.2), (2.4, 0.5))
    page.choose("drag", "narrows the selection")
    page.drag("channels", (0.8, None), (2.2, None))
    page.choose("drag", "selects")
    kept = selected_by_filter(aecli, page, hits)
    assert set(kept[LABEL]) == set(ROCKS[:4]) and set(kept.channel) == {2, 3}
    assert page.text("#time .annotation-text") == MARKUP
    assert page.page.locator("main img, main b, main a").count() == 0


def test_a_click_shows_the_waveform_or_the_command_that_draws_it(aecli, page, hits, monkeypatch):
    table = api.read_table(hits)
    page.click("time", (table.time_s[LOUDEST], 95))
    assert "Amplitude (dB)95" in page.text("#values")
    wave, spectrum = page.trace("wave", 0), page.trace("spectrum", 0)
    np.testing.assert_allclose(
        wave["y"], np.sin(2 * np.pi * 0.125 * np.array(wave["x"])), atol=2e-3
    )
    assert spectrum["x"][np.argmax(spectrum["y"])] == pytest.approx(125, abs=3)

    page.click("time", (table.time_s[9], 25))
    assert page.page.is_hidden("#wave") and f"of their {HITS:,} waveforms" in page.text("main")
    assert "no room for" in page.text("main")
    monkeypatch.chdir(hits.parent)
    aecli(*page.words("command")[1:-1], "hit.csv")
    assert pd.read_csv("hit.csv").signal_v.max() == pytest.approx(
        api.HitsFile(hits).waveforms(slice(9, 10)).volts(0).max(), rel=0.02
    )


def test_zooming_one_panel_of_time_zooms_both(page):
    page.choose("drag", "zooms")
    page.drag("time", (30, 45), (40, 60))
    rate = page.trace("rate", 0)["x"]
    assert (rate[0], rate[-1]) == pytest.approx((30, 40), abs=0.3)


MANIFEST = "specimen,file,filter.keep\na,a.csv,\nb,b.csv,"


@pytest.fixture(scope="module")
def study(browser, tmp_path_factory):
    """Two catalogues, and their page at specimen b, whose channel 3 is noisy."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.default_rng(2)
    for name, shares in {"a": None, "b": (0.1, 0.1, 0.8)}.items():
        table = {"time_s": np.arange(200.0), "channel": random.choice([1, 2, 3], 200, p=shares)}
        table |= {"event": np.arange(200), "amplitude_db": 40 + random.exponential(8, 200)}
        table |= {f"{axis}_mm": random.uniform(-20, 20, 200) for axis in "xyz"}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    (folder / "manifest.csv").write_text(MANIFEST)
    api.init(folder)
    call(folder, "make", "view")
    page = View(browser, folder / "results/views/study.html")
    page.choose("specimen", "b")
    return folder, page


@pytest.mark.parametrize(("degrees", "named"), [(180, "x_mm"), (45, "event")])
def test_events_are_selected_from_any_side(aecli, study, degrees, named):
    folder, page = study
    page.slide("azimuth", degrees)
    page.drag("solid", (2, -10), (15, 12))
    kept = selected_by_filter(aecli, page, folder / "results/labelled/b.h5")
    across = kept.x_mm * np.cos(np.radians(degrees)) + kept.y_mm * np.sin(np.radians(degrees))
    assert len(kept) > 20 and across.between(1.5, 15.5).all()
    assert page.text("#keep-cell code").startswith(named)


def test_boxes_from_two_oblique_sides_name_each_event_once(aecli, study):
    folder, page = study
    page.slide("azimuth", 45)
    page.drag("solid", (-15, -15), (15, 15))
    page.choose("drag", "narrows the selection")
    page.slide("azimuth", 135)
    page.drag("solid", (-15, -8), (15, 8))
    page.choose("drag", "selects")
    kept = selected_by_filter(aecli, page, folder / "results/labelled/b.h5")
    assert len(kept) > 30 and (abs(kept.x_mm) + abs(kept.y_mm)).max() < 15.5 * 2**0.5
    assert len(page.words("drop-flags")) == 2 * len(kept)


def test_no_cell_is_offered_that_is_too_long_for_a_manifest(study):
    _, page = study
    page.slide("azimuth", 45)
    page.drag("solid", (-20, -19), (20, 19))
    assert len(page.words("drop-flags")) == 2 * page.count > 200
    assert page.page.is_hidden("#drop-cell") and page.page.is_visible("#keep-cell")


def test_a_noisy_channel_is_found_and_dropped_in_the_manifest(study):
    folder, page = study
    page.choose("specimen", "all")
    noisy = int(np.argmax(page.trace("channels", 0)["y"]))
    page.drag("channels", (noisy - 0.2, None), (noisy + 0.2, None))
    a, b = ((pd.read_csv(folder / f"{name}.csv").channel == 3).sum() for name in "ab")
    assert page.text("#where") == f"{b} in b, {a} in a."
    page.choose("specimen", "b")
    page.drag("channels", (noisy - 0.2, None), (noisy + 0.2, None))
    assert "the row of b" in page.text("#advice")
    assert page.words("drop-flags") == ["--keep", "specimen != b or channel != 3"]
    (folder / "manifest.csv").write_text(MANIFEST + page.text("#drop-cell code"))
    call(folder, "make", "labelled")
    kept = api.read_table(folder / "results/filtered/b.h5")
    assert len(kept) == 200 - page.count and set(kept.channel) == {1, 2}
    assert [path.name for path in folder.glob("results/views/**/*.html")] == ["a.html"]


def test_specimens_named_like_numbers_and_a_text_for_each_hit(tmp_path):
    table = {"specimen": np.repeat(["1.1", "1.10"], 600), "time_s": np.arange(1200.0)}
    path = hits_file(tmp_path / "a.h5", table | {"stamp": [f"t{n}" for n in range(1200)]})
    hits, names = Collection(path), ["specimen", "stamp"]
    specimens, stamps = packed_columns(hits, [hits.table(names)], names, names)[0]
    assert [each["spelt"] for each in specimens["classes"]] == ["1.1", "1.10"]
    assert len(stamps["classes"]) == 1200


def test_mistakes_are_refused(aecli, hits, tmp_path):
    assert "End it in .html" in aecli("view", hits, "-o", tmp_path / "a.png", code=2).err
    told = aecli("view", hits, "-o", tmp_path / "a.html", "--columns", "rms", code=1).err
    assert "rms_v" in told and not list(tmp_path.iterdir())
