"""The names of specimens: S4 and s4 are one, or it could train a model and then be scored by it."""

import logging

import numpy as np

from aecli.records.spellings import specimen_key
from aecli.records.tables import Coded

log = logging.getLogger(__name__)


class SpecimenNames:
    """Gives each specimen the spelling that it was first met in."""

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
