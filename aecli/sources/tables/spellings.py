"""Labels typed by hand: "Dry", "dry" and "dry " are one class, and so are 20 and 20.0."""

import logging
import re
import unicodedata
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.records.tables import Array
from aecli.sources.tables.cells import tidy

log = logging.getLogger(__name__)

_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})[.,]\d{1,15}")


def tidied(cells: Array) -> Array:
    distinct, where = np.unique(cells, return_inverse=True)
    return np.array([tidy(cell) for cell in distinct.tolist()], str)[where]


class Spellings:
    """Gives all spellings of a label in one column the first that was met, and says so."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._first: dict[str | float, str] = {}
        self._told: set[str] = set()

    def unify(self, cells: Array, path: Path) -> Array:
        distinct, firsts, where = np.unique(cells, return_index=True, return_inverse=True)
        labels = distinct.tolist()
        for index in np.argsort(firsts):
            labels[index] = self._label(tidy(labels[index]), path)
        return np.array(labels, str)[where]

    def _label(self, label: str, path: Path) -> str:
        if _DECIMAL.fullmatch(label):
            label = re.sub(r"\.0+$", "", label.replace(",", "."))
        folded = unicodedata.normalize("NFKC", label).casefold()
        meaning = float(label) if _DECIMAL.fullmatch(label) else folded
        if len(self._first) <= limits.CLASSES:  # more than that is free text
            self._first.setdefault(meaning, label)
        first = self._first.get(meaning, label)
        if first != label and label not in self._told:
            self._told.add(label)
            log.warning(f"{path.name}: the {self._column} '{label}' is read as '{first}'")
        return first
