"""Conditions on hits, such as `stage in elastic,yield` or `time_s < 100 or time_s > 150`.

They are parsed, never evaluated as code.
"""

import math
import operator
import re
from dataclasses import dataclass, replace

import numpy as np

from aecli.errors import AecliError, UsageError, suggestion
from aecli.records.spellings import specimen_key, tidy
from aecli.records.tables import Array, Table, is_text, spelt_as

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = (*_ORDERS, "==", "!=", "in")
_FORM = re.compile(r"""('[^']*'|"[^"]*"|.+?)(\s*[<>=!~]+\s*|\s+(?:not\s+)?in\s+)(.+)""", re.DOTALL)
_QUOTED = r"""(?<![^\s,(\[<>=])('[^']*'|"[^"]*")"""  # the apostrophe of Young's opens no quote
_AMBIGUOUS = re.compile(r"""^$|^[\s(\[]|\s$|[<>=!~,;'"]|(^|\s)(or|in)(\s|$)""", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_AS_STORED = {"post-peak": "post_peak"}  # figures and reports spell it with a hyphen
_REMEDY = "Write COLUMN OP VALUE, such as 'counts >= 3', with one of < <= == != >= > or 'in a,b'"


@dataclass(frozen=True)
class Condition:
    """One comparison, or several of which any may hold."""

    comparisons: tuple["Comparison", ...]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        parts = split_unquoted(text, r"\s+or\s+")
        if not all(_FORM.fullmatch(part.strip()) for part in parts):
            parts = [text]  # the word belongs to a value, as in `rock == sand or gravel`
        return cls(tuple(map(Comparison.parse, parts)))

    def __str__(self) -> str:
        return " or ".join(sorted({str(each) for each in self.comparisons}))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(each.column for each in self.comparisons))

    def in_lower_case(self) -> "Condition":
        """The same condition, with the names of its columns in lower case."""
        return Condition(tuple(replace(c, column=c.column.casefold()) for c in self.comparisons))

    def holds(self, table: Table) -> Array:
        return np.asarray(np.any([each.holds(table) for each in self.comparisons], axis=0))


@dataclass(frozen=True)
class Comparison:
    column: str
    operator: str
    values: tuple[str, ...]  # one, unless the operator is `in`

    @classmethod
    def parse(cls, text: str) -> "Comparison":
        if not (found := _FORM.fullmatch(text.strip())):
            raise UsageError(f"'{text}' is not a condition", _REMEDY)
        column, sign, rest = (part.strip() for part in found.groups())
        if sign not in _OPERATORS:
            raise UsageError(f"'{text}' has the unknown operator '{sign}'", _REMEDY)
        listed = rest[1:-1] if rest[0] + rest[-1] in ("()", "[]") else rest
        words = [each.strip() for each in split_unquoted(listed, ",")] if sign == "in" else [rest]
        if any(re.search(r"[<>=]", re.sub(_QUOTED, "", word)) for word in words):
            remedy = (
                "Join whole comparisons with 'or', give those that must all hold as separate "
                "conditions, and put a value with such signs in quotes"
            )
            raise UsageError(f"'{text}' has more than one comparison", remedy)
        values = tuple(map(_unquoted, words))
        if sign in _ORDERS and math.isnan(_number(values[0])):
            remedy = "Give a plain number in the column's own unit, or use ==, != or in for text"
            raise UsageError(f"'{text}' compares with '{rest}', which is not a number", remedy)
        return cls(_unquoted(column), sign, values)

    def __str__(self) -> str:
        """One spelling for comparisons that say the same: `counts>=3.0` is `counts >= 3`.

        Files store it, so it parses to the same comparison again.
        """
        values = ",".join(map(_quoted, sorted(set(map(self.spelt, self.values)))))
        return f"{_quoted(self.column)} {self.operator} {values}"

    def spelt(self, text: str) -> str:
        """One spelling for texts that are equal: lower case, and a number at its shortest.

        007 is not shortened. Nor is the name of a specimen, since specimen 1.10 is not 1.1.
        """
        if self.column.casefold() == "specimen":
            return specimen_key(text)
        if re.fullmatch(r"\d+", text) or math.isnan(number := _number(text)):
            return _AS_STORED.get(text.casefold(), text.casefold())
        return repr(number).removesuffix(".0")

    def holds(self, table: Table) -> Array:
        """Which rows meet it. Letter case matters neither in the name nor in text values.

        A missing value equals `nan` and `''`. Against any other value, it meets only `!=`.
        """
        if (name := spelt_as(self.column, list(table))) is None:
            raise AecliError(f"has no column '{self.column}'", suggestion(self.column, table))
        if not is_text(column := table[name]):
            return self._holds_for_numbers(column)
        words, of_row = np.unique(column, return_inverse=True)
        return np.asarray(self._holds_for_words(words.tolist())[of_row])

    def _holds_for_numbers(self, column: Array) -> Array:
        if self.operator in _ORDERS:
            return np.asarray(_ORDERS[self.operator](column, _number(self.values[0])))
        equal = np.zeros(len(column), bool)
        for value in self.values:
            if value.casefold() in ("", "nan"):
                equal |= np.isnan(column)
            elif math.isnan(number := _number(value)):
                finding = f"column '{self.column}' holds numbers, but '{value}' is not a number"
                raise AecliError(finding, "Give a plain number in the column's own unit")
            else:  # an id has more digits than a float holds
                equal |= column == (int(value) if value.isdecimal() else number)
        return ~equal if self.operator == "!=" else equal

    def _holds_for_words(self, words: list[str]) -> Array:
        if self.operator in _ORDERS:  # labels are stored as text, even where they are numbers
            if others := [word for word in words if word and math.isnan(_number(word))]:
                finding = f"column '{self.column}' holds text, such as '{others[0]}'"
                raise AecliError(finding, f"Use ==, != or in instead of {self.operator}")
            return self._holds_for_numbers(np.array([_number(word) for word in words]))
        wanted = set(map(self.spelt, self.values))
        equal = np.array([self.spelt(word) in wanted for word in words], bool)
        return ~equal if self.operator == "!=" else equal


@dataclass(frozen=True)
class Recode:
    """A new name for one value of a label, as `--recode NAME:OLD=NEW` gives it."""

    column: str
    old: str
    new: str

    @classmethod
    def parse(cls, text: str) -> "Recode":
        if not (found := re.fullmatch(r"([^:]+):([^=]*)=(.*)", text)):
            remedy = "Write NAME:OLD=NEW, such as stage:compaction=elastic"
            raise UsageError(f"--recode cannot be '{text}'", remedy)
        return cls(*map(tidy, found.groups()))

    def __str__(self) -> str:
        return f"{self.column}:{self.old}={self.new}"

    def applies_to(self, values: Array) -> Array:
        return Comparison(self.column, "==", (self.old,)).holds({self.column: values})


def respelt(stored: str) -> str:
    """A file's condition as it is spelt now. Release 0.2.0 stored `stage != ''` without quotes."""
    try:
        return str(Condition.parse(stored + "''" * stored.endswith(" ")))
    except UsageError:
        return stored


def split_unquoted(text: str, separator: str) -> list[str]:
    """Split at a pattern, but not within quotes."""
    pattern = re.compile(f"{_QUOTED}|{separator}", re.IGNORECASE)
    return pattern.sub(lambda found: found[1] or "\0", text).split("\0")


def _quoted(text: str) -> str:
    quote = "" if not _AMBIGUOUS.search(text) else '"' if "'" in text else "'"
    return f"{quote}{text}{quote}"


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _number(text: str) -> float:
    """NaN for text that is not a number. `true` and `false` are 1 and 0."""
    try:
        return math.nan if "_" in text else float(text)  # float reads the name 90_2 as 902
    except ValueError:
        return _TRUTHS.get(text.casefold(), math.nan)
