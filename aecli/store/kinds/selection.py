"""A selection: the split, and the features that were chosen on its training hits."""

from aecli.records.learning import Choice, Scaling, Selection, Split, task_name
from aecli.store.kinds import TEXT, Checks, Facts, Kind, are_classes, is_finite, is_table, rows_of


def _check_split(split: Split) -> Checks:
    for name in ("train_ids", "test_ids", "gap_ids"):
        yield name, is_table({"ids": getattr(split, name)}, ids="u")
    yield "train_specimens", bool(split.train_specimens)


def _check_scaling(scaling: Scaling) -> Checks:
    count = len(scaling.features)
    yield "features", count > 0
    yield "log_floor", is_table({"floor": scaling.log_floor}, count, floor="f")
    yield "fill", is_finite(scaling.fill, count)
    yield "centre", is_finite(scaling.centre, count)
    yield "scale", is_finite(scaling.scale, count) and bool((scaling.scale > 0).all())
    if (components := scaling.components) is not None:
        yield "components", is_finite(components, max(len(components), 1), count)


def _check_choice(choice: Choice) -> Checks:
    means = choice.class_means
    yield "class_means", means.ndim == 2 and means.dtype.kind == "f"
    yield "figures", is_table(choice.figures, len(means), feature=TEXT, kept="b", reason=TEXT)
    listed = set(choice.figures["feature"])
    yield "selected", bool(choice.selected) and set(choice.columns) <= listed
    yield "details", all(map(is_table, choice.details.values()))


def _check(selection: Selection) -> Checks:
    count = selection.choice.class_means.shape[1]
    classes = selection.classes or selection.choice.ranges
    yield "classes", are_classes(classes) and len(classes) == count
    yield "comparison", is_table(selection.comparison)


def _facts(selection: Selection) -> Facts:
    return split_facts(selection.split) | {
        "target": selection.target,
        "task": task_name(selection.classes),
        "classes": list(selection.classes),
        "method": selection.method,
        "selected": list(selection.choice.selected),
        "figures": rows_of(selection.choice.figures),
        "comparison": rows_of(selection.comparison),
    }


def split_facts(split: Split) -> Facts:
    return {
        "split": split.method,
        "confounded": split.confounded,
        "train_hits": len(split.train_ids),
        "test_hits": len(split.test_ids),
        "gap_hits": len(split.gap_ids),
        "train_specimens": list(split.train_specimens),
        "test_specimens": list(split.test_specimens),
    }


KIND = Kind(
    content=Selection,
    facts=_facts,
    tables=lambda selection: [selection.choice.figures],
    checks={Split: _check_split, Scaling: _check_scaling, Choice: _check_choice, Selection: _check},
)
