"""A file whose arrays or JSON were edited is refused as damaged."""

import json
import shutil

import h5py
import numpy as np
import pytest

import aecli as api
from aecli.store.atomic import check_output
from tests.studies import feature_files


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    files, model = feature_files(folder, "ab", specimens=2, hits=10), folder / "model.h5"
    api.select(files, folder / "selection.h5", api.SelectSettings(target="rock", method="pca"))
    api.train_svm(files, model, api.SvmSettings(target="rock", c=(1,), gamma=(1,)))
    api.evaluate(model, files, folder / "evaluation.h5", api.EvaluateSettings(forest=False))
    api.predict(model, files, folder / "predictions.h5")
    return folder


def short(values):
    return values[:-1]


def missing(values):
    return np.full(values.shape, np.nan)


def text(values):
    return np.full(values.shape, b"x")


@pytest.mark.parametrize(
    ("name", "dataset", "edit"),
    [
        ("a0", "hits/time_s", text),
        ("a0", "hits/specimen", missing),
        ("selection", "arrays/choice/projection/centre", short),
        ("selection", "arrays/choice/projection/components", missing),
        ("selection", "arrays/choice/figures/kept", text),
        ("model", "arrays/scaling/scale", np.zeros_like),
        ("model", "arrays/split/train_ids", missing),
        ("evaluation", "arrays/models/0/scores/confusion", short),
        ("evaluation", "arrays/models/0/hits/truth", text),
        ("predictions", "arrays/verdicts/share_of_hits", short),
    ],
)
def test_an_edited_array_is_refused(folder, tmp_path, name, dataset, edit):
    with h5py.File(bad := shutil.copy(folder / f"{name}.h5", tmp_path), "r+") as file:
        file[dataset] = edit(file.pop(dataset)[()])
    with pytest.raises(api.AecliError, match="damaged"):
        api.info(bad)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.update(class_counts=[]),
        lambda model: model.update(classes=["a", "a"]),
        lambda model: model.update(inverse_temperature=-1),
        lambda model: model.update(scaling=None),
        lambda model: model["fitted"]["config"].update(gamma=float("nan")),
        lambda model: model["settings"].update(c="high"),
    ],
)
def test_an_edited_model_gives_no_scores(folder, tmp_path, edit):
    with h5py.File(bad := shutil.copy(folder / "model.h5", tmp_path), "r+") as file:
        edit(model := json.loads(file.pop("record")[0]))
        file["record"] = np.array([json.dumps(model).encode()])
    with pytest.raises(api.AecliError, match="damaged"):
        api.evaluate(bad, [*folder.glob("??.h5")], tmp_path / "e.h5", api.EvaluateSettings(folds=2))


def test_an_output_that_cannot_be_written_is_refused_before_the_work(folder):
    with pytest.raises(api.AecliError, match=r"model\.h5 is read-only or is not a folder"):
        check_output(folder / "model.h5" / "below" / "out.h5")
