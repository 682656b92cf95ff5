import base64
import html
import json
import os
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from aecli.records.learning import Evaluations
from aecli.report import answer
from aecli.report.page import render_report
from aecli.settings.base import Settings
from aecli.store.history import extend_history
from tests.report.records import evaluation, scores

MARKUP = "<script>document.title='run'</script>"
CLASSES = ("干燥", "$a_b$ & \x07", "_<img src=x>")
GRID = {"c": np.array([1.0, 10]), "gamma": np.full(2, 0.1), "balanced_accuracy": np.array([0.5, 1])}

# Runs in a frame around the report, which has no script of its own.
PROBE = """<iframe src="report.html" width="1000" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    text: page.body.innerText,
    title: page.title,
    scripts: page.scripts.length,
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    sections: [...page.querySelectorAll('section')].map(each => each.id),
    drawn: [...page.images].map(each => each.naturalWidth > 0),
  })"></iframe>"""


@pytest.fixture(scope="module")
def page():
    common = {"target": MARKUP, "caveat": f"Mind {MARKUP}"}
    svm = {"name": MARKUP, "kind": "svm", "noise_sweep": {}, "embeddings": {}, "curves": GRID}
    models = (evaluation(CLASSES, **common), evaluation(CLASSES, (0.5, 0.72), 60, **common | svm))
    history = extend_history("acquire", Settings(), ["<b>试样 1.tradb"])
    return render_report(Evaluations(models), history, simulated=True)


def test_chromium_shows_every_figure_and_runs_no_label(page, chromium, tmp_path):
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    command = [
        chromium,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
        *("--allow-file-access-from-files", "--dump-dom", (tmp_path / "probe.html").as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["sections"] == [
        *("answer", "scores", "confusion", "classes", "specimens", "inputs", "selection"),
        *("curves", "noise", "tsne", "history"),
    ]
    # The summary; four figures of each model; two that they share; two of the CNN alone.
    assert seen["drawn"] == [True] * (1 + 4 * 2 + 2 + 2)
    assert (seen["scripts"], seen["overflow"]) == (0, False)
    assert seen["title"].startswith("Simulated data")
    opening = seen["text"][: seen["text"].index("Scores")]
    for words in ("Simulated data", "3 specimens that it has not seen", "0.75", f"Mind {MARKUP}"):
        assert words in opening
    assert "<b>试样 1.tradb" in seen["text"]


def figures(page):
    return [base64.b64decode(each) for each in re.findall(r'<img src="data:[^,]*,([^"]*)"', page)]


def test_nothing_is_fetched(page):
    for text in (page, *(svg.decode() for svg in figures(page))):
        addresses = re.findall(r"""(?:src="|href="|url\(|@import)\s*(.{5})""", text)
        assert all(address.startswith(("data:", "#")) for address in addresses)


def test_labels_are_text_in_the_figures(page):
    confusion = ElementTree.fromstring(figures(page)[1])
    assert {"干燥", r"$a_b$ & \x07", "_<img src=x>"} <= set(confusion.itertext())


def test_one_model_on_measured_data_has_only_the_parts_that_apply():
    bare = evaluation(choice=None, curves={}, noise_sweep={}, embeddings={}, inputs={})
    page = render_report(Evaluations((bare,)), (), simulated=False)
    assert "Simulated" not in page
    assert re.findall('<section id="(.*)"', page)[2:-1] == ["confusion", "classes", "specimens"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {},
            "0.75 (95 % interval 0.70 to 0.80). Always predicting the most common class "
            "scores 0.33",
        ),
        ({}, "the model beats guessing"),
        ({}, "right for 3 of 3 specimens"),
        ({"interval": (0.3, 0.9)}, "which the interval reaches, so the lead may be luck"),
        ({"interval": (0.334, 0.9)}, "which the interval reaches, so the lead may be luck"),
        ({"interval": None}, "too few specimens for an interval, the lead may be luck"),
        ({"right": 20, "interval": (0.1, 0.3)}, "no better than guessing"),
        ({"folds": 3}, "3-fold cross-validation"),
    ],
)
def test_the_answer_claims_what_the_interval_bears(changes, said):
    rivals = [evaluation(**changes)]
    assert said in " ".join([answer.headline(rivals), *answer.findings(rivals)])


@pytest.mark.parametrize("split", ["blocks", "random", "none"])
def test_only_a_split_by_specimen_speaks_of_unseen_specimens(split):
    rivals = [evaluation(split=split)]
    assert "also trained it" in answer.headline(rivals)
    assert "does not measure how well it does on a new specimen" in " ".join(
        answer.findings(rivals)
    )


def test_a_baseline_below_chance_does_not_make_chance_a_success():
    truth = np.repeat(["dry", "damp", "wet"], 100)
    wrong = {"majority": scores(truth, np.roll(truth, 100), ("dry", "damp", "wet"))}
    said = answer.findings([evaluation(right=33, interval=(0.2, 0.4), baselines=wrong)])[0]
    assert "scores 0.00 and guessing at random 0.33, so the model does no better" in said


def test_a_flattering_split_neither_leads_nor_is_ranked():
    random, honest = evaluation(right=99, split="random"), evaluation(right=50)
    assert [[each.split for each in rivals] for rivals in answer.by_test([random, honest])] == [
        ["specimen"],
        ["random"],
    ]


@pytest.mark.parametrize(("high", "said"), [(0.72, "order may be luck"), (0.65, "do not overlap")])
def test_models_are_ranked_by_their_intervals(high, said):
    rivals = [evaluation(interval=(0.5, high), right=60, name="svm"), evaluation()]
    assert "best of 2 models, cnn.h5" in answer.headline(rivals)
    assert said in " ".join(answer.findings(rivals))
