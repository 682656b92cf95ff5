"""From the probabilities of hits to a verdict on a specimen."""

import itertools

import numpy as np

from aecli.records.tables import Array, Table, concatenate

_STRETCHES = 25
_FEWEST_HITS_A_STRETCH = 15


def verdicts(hits: Table, probabilities: Array, classes: tuple[str, ...], over_time: bool) -> Table:
    """The class with the highest mean probability, for each specimen.

    `over_time` gives a verdict for each run of successive hits instead, and joins neighbouring
    runs that agree. `share` is the part of the hits that were themselves given that class.
    """
    names, of_hit = np.unique(hits["specimen"], return_inverse=True)
    in_order = np.lexsort((hits["time_s"], of_hit))
    rows = []
    for name, own in zip(names, np.split(in_order, np.bincount(of_hit).cumsum()), strict=False):
        count = min(_STRETCHES, len(own) // _FEWEST_HITS_A_STRETCH) if over_time else 1
        runs = np.array_split(own, max(count, 1))
        for winner, agreeing in itertools.groupby(
            runs, lambda r: probabilities[r].mean(0).argmax()
        ):
            run = np.concatenate(list(agreeing))
            row = {
                "specimen": name,
                "start_s": hits["time_s"][run[0]],
                "end_s": hits["time_s"][run[-1]],
                "hits": len(run),
                "verdict": classes[winner],
                "probability": probabilities[run, winner].mean(),
                "share": (probabilities[run].argmax(axis=1) == winner).mean(),
            }
            rows.append({key: np.array([value]) for key, value in row.items()})
    return concatenate(rows)


def hit_table(identity: Table, probabilities: Array, classes: tuple[str, ...]) -> Table:
    """`identity` with each hit's predicted class and its probability of each class."""
    each = {f"probability_{name}": probabilities[:, index] for index, name in enumerate(classes)}
    return identity | {"predicted": np.array(classes)[probabilities.argmax(axis=1)]} | each
