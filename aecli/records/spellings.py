"""Labels typed by hand: "Dry", "dry" and "dry " are one class, and so are 20 and 20.0.

S4 and s4 are one specimen too. Otherwise it could both train a model and be scored by it.
"""

import logging
import re
import unicodedata
from pathlib import Path
from typing import Literal

import numpy as np

from aecli import limits
from aecli.records.tables import Array, Coded

log = logging.getLogger(__name__)

# The ways to write a missing number. In a column of text, "NA" is a name like any other.
MISSING = frozenset(
    {"", "-", "--", "---", "nan", "-nan", "na", "n/a", "n.a.", "null", "none"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?([eE][-+]\d\d?)?")  # but 007 is a name
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # 1,000 is one, or a thousand
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,. ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"-?\d+([.,])\d+")


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def specimen_key(name: str) -> str:
    """A name without its case and extra spaces. Nothing else may differ: 1.10 is not 1.1."""
    return tidy(name).casefold()


class Spellings:
    """Replaces the spellings of a label in one column by the commonest one, with a warning.

    `decimal` is the mark of numbers such as 1,250 where no other label of the column shows it.
    """

    def __init__(self, column: str, decimal: Literal["point", "comma"] | None = None) -> None:
        self._column = column
        self._mark = {"point": ".", "comma": ",", None: ""}[decimal]
        self._chosen: dict[str | float, str] = {}
        self._told: set[str] = set()

    @staticmethod
    def of_specimens() -> "Spellings":
        return _SpecimenSpellings("specimen")

    def unify(self, cells: Array, path: Path) -> Array:
        distinct, firsts, where, counts = np.unique_all(cells)
        labels = self._cleaned(list(map(tidy, distinct.tolist())))
        for index in np.lexsort((firsts, -counts)):
            label = labels[index]
            labels[index] = chosen = self._choose(label)
            if chosen != label and label not in self._told:
                self._told.add(label)
                log.warning(f"{path.name}: the {self._column} '{label}' is read as '{chosen}'")
        return np.array(labels, str)[where]

    def _cleaned(self, labels: list[str]) -> list[str]:
        """The labels with numbers in their plain form. Among numbers, a missing one is empty."""
        decimals = (_DECIMAL.fullmatch(each) for each in labels if not _EITHER_MARK.fullmatch(each))
        if len(shown := {found[1] for found in decimals if found}) == 1:
            self._mark = shown.pop()
        labels = [_plain_number(label, self._mark) for label in labels]
        words = [label for label in labels if label.casefold() not in MISSING]
        if words and all(_NUMBER.fullmatch(word.replace(",", ".")) for word in words):
            return ["" if label.casefold() in MISSING else label for label in labels]
        return labels

    def _choose(self, label: str) -> str:
        folded = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        is_number = _NUMBER.fullmatch(folded) and (self._mark or not _EITHER_MARK.fullmatch(folded))
        meaning = float(folded) if is_number else folded
        if len(self._chosen) <= limits.CLASSES:  # a column with more values is free text
            self._chosen.setdefault(meaning, label)
        return self._chosen.get(meaning, label)


class _SpecimenSpellings(Spellings):
    def _cleaned(self, labels: list[str]) -> list[str]:
        return labels

    def _choose(self, label: str) -> str:
        return self._chosen.setdefault(specimen_key(label), label)


def _plain_number(label: str, mark: str) -> str:
    """A number with a decimal point, no exponent and no ".0". Other labels stay as they are.

    1,000 and 1.000 also stay as they are, unless the decimal `mark` is known.
    """
    plain = unicodedata.normalize("NFKC", label)
    if _EITHER_MARK.fullmatch(plain):
        if not mark:
            return label
        plain = plain.replace("," if mark == "." else ".", "")
    elif grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    if not _NUMBER.fullmatch(plain := plain.replace(",", ".")):
        return label
    return re.sub(r"\.0+$", "", str(float(plain)) if "e" in plain.lower() else plain)


def file_stem(name: str) -> str:
    """A specimen's name, made safe to start a file's name on any file system."""
    return re.sub(r"[^\w-]+|^-", "_", name)[:60]


class SpecimenNames:
    """Gives each specimen the first spelling that was seen for it."""

    def __init__(self) -> None:
        self._by_key: dict[str, str] = {}
        self._by_spelling: dict[str, str] = {}

    def unify(self, specimens: Coded) -> Coded:
        spellings = specimens.names.tolist()
        for name in spellings:
            if name not in self._by_spelling:
                chosen = self._by_spelling[name] = self._by_key.setdefault(specimen_key(name), name)
                if chosen != name:
                    log.info("The specimen '%s' is read as '%s'.", name, chosen)
        return specimens.renamed(np.array([self._by_spelling[name] for name in spellings], str))

    def spelling(self, name: str) -> str:
        """The spelling of a specimen that was met before, and else `name` itself."""
        return self._by_key.get(specimen_key(name), name)
