"""How a selection is printed, by `select` and by `info`."""

import numpy as np

from aecli.cli import terminal
from aecli.errors import listing
from aecli.records.learning import OTHER_FAMILY, Choice, Selection

_DETAILS = {
    "tuning": "Limits tried in folds of the training hits",
    "stages": "Hits used",
    "clusterers": "Clusterers",
    "components": "Principal components",
}


def show_choice(choice: Choice) -> None:
    """Print every feature's figures, and why it stayed or went."""
    for name, title in _DETAILS.items():
        if name in choice.details:
            terminal.show_table(choice.details[name], title)
            terminal.say()
    figures = dict(choice.figures)
    names, reasons, absent = figures["feature"], figures["reason"], figures["missing"] == 1
    aside = np.char.startswith(reasons, OTHER_FAMILY)
    figures = {name: column[~absent & ~aside] for name, column in figures.items()}
    if not figures["missing"].any():
        del figures["missing"]
    decision = {name: figures.pop(name) for name in ("kept", "reason")}
    terminal.show_table(figures | decision)
    if aside.any():
        terminal.say(f"Dropped, as {reasons[aside][0]}: {listing(names[aside], most=4)}")
    if absent.any():
        terminal.say(f"Dropped, as missing in every hit: {', '.join(names[absent])}")


def show_selection(selection: Selection) -> None:
    """Print the choice, the comparison of methods if there is one, and the outcome."""
    show_choice(selection.choice)
    terminal.say()
    if selection.comparison:
        title = "The methods with one SVM on the same folds of the training hits"
        terminal.show_table(selection.comparison, title)
        terminal.say()
    split, selected = selection.split, selection.choice.selected
    held_out = f"{len(split.test_ids):,} hits held out"
    if split.method == "specimen":
        held_out += f" ({', '.join(split.test_specimens)})"
    terminal.show_facts(
        [
            ("target", f"{selection.target}: {', '.join(selection.classes) or 'a number'}"),
            ("split", f"{split.method}: {len(split.train_ids):,} hits to train on, {held_out}"),
            ("method", selection.method),
            ("selected", f"{len(selected)}: {', '.join(selected)}"),
        ]
    )
