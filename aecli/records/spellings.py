"""Labels typed by hand: "Dry", "dry" and "dry " are one class, and so are 20 and 20.0."""

import logging
import re
import unicodedata
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.records.tables import Array

log = logging.getLogger(__name__)

# In a column of numbers. In a column of text, "NA" is a name like any other.
MISSING = frozenset(
    {"", "-", "--", "---", "nan", "-nan", "na", "n/a", "n.a.", "null", "none"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?([eE][-+]\d\d?)?")  # but 007 is a name


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def tidied(cells: Array) -> Array:
    distinct, where = np.unique(cells, return_inverse=True)
    return np.array([tidy(cell) for cell in distinct.tolist()], str)[where]


class Spellings:
    """Gives all spellings of a label in one column the commonest, and says so."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._chosen: dict[str | float, str] = {}
        self._told: set[str] = set()

    def unify(self, cells: Array, path: Path) -> Array:
        distinct, firsts, where, counts = np.unique_all(cells)
        labels = [_plain_number(tidy(label)) for label in distinct.tolist()]
        words = [label for label in labels if label.casefold() not in MISSING]
        if words and all(_NUMBER.fullmatch(word) for word in words):
            labels = ["" if label.casefold() in MISSING else label for label in labels]
        for index in np.lexsort((firsts, -counts)):
            labels[index] = self._label(labels[index], path)
        return np.array(labels, str)[where]

    def _label(self, label: str, path: Path) -> str:
        folded = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        meaning = float(folded) if _NUMBER.fullmatch(folded) else folded
        if len(self._chosen) <= limits.CLASSES:  # more than that is free text
            self._chosen.setdefault(meaning, label)
        chosen = self._chosen.get(meaning, label)
        if chosen != label and label not in self._told:
            self._told.add(label)
            log.warning(f"{path.name}: the {self._column} '{label}' is read as '{chosen}'")
        return chosen


def _plain_number(label: str) -> str:
    """A number with a decimal point, no exponent and no ".0". Other labels stay as they are."""
    plain = unicodedata.normalize("NFKC", label).replace(",", ".")
    if not _NUMBER.fullmatch(plain):
        return label
    return re.sub(r"\.0+$", "", str(float(plain)) if "e" in plain.lower() else plain)
