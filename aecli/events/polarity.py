"""An event's mechanism from the signs of its first motions. Positive is away from the source.

An opening crack gives positive signs at all sensors, a collapsing pore gives negative ones, and
slip gives both. For slip, the proportion of the two depends on the directions of the rays. So each
event is compared with pure shear in every orientation, as seen along that event's own rays.
"""

import math
from functools import cache

import numpy as np

from aecli.compiled import kernel
from aecli.events.source_types import hemisphere
from aecli.records.location import MECHANISMS
from aecli.records.tables import Array, Table

_FEWEST_SIGNS = 3
_CLASS_LIMIT = 0.25  # the literature calls a mean sign beyond this tensile or compaction
_WRONG_SIGNS = 0.02  # this share of the signs is expected to be wrong
# The likelihood ratios needed to call an event tensile or compaction, and to call it shear.
_ODDS_OVER_SHEAR, _ODDS_FOR_SHEAR = 10, 3
_ORIENTATIONS = 256
_CELLS = 24  # the number of grid cells from the middle of a cube's face to its edge


def mechanisms(first_motion_v: Array, rays: Array, offsets: Array) -> Table:
    """The columns mechanism, polarity, polarity_class and shear_misclass_chance.

    Event i has the first motions from `offsets[i]` up to `offsets[i + 1]`. Each has a ray, the
    path from the source to its sensor, which is NaN if the event has no place.
    """
    signs, first = np.sign(np.nan_to_num(first_motion_v)), offsets[:-1]
    count, net = np.add.reduceat(abs(signs), first), np.add.reduceat(signs, first)
    polarity = net / np.where(count >= _FEWEST_SIGNS, count, np.nan)
    unanimous, as_divided, misclassed = _shear_chances(signs, rays, offsets, _shear_pushes())

    minority = (count - abs(net)) / 2
    by_error = np.exp(_ln_binomials(count, minority)) * _WRONG_SIGNS**minority
    odds = by_error * (1 - _WRONG_SIGNS) ** (count - minority) / as_divided
    # With some sets of rays, even equal signs at all sensors cannot rule out shear. Such an event
    # gets no mechanism, since calling it only ever shear would make the share of shear too high.
    can_tell = (1 - _WRONG_SIGNS) ** count > _ODDS_OVER_SHEAR * unanimous
    one_sided, mixed = can_tell & (odds > _ODDS_OVER_SHEAR), can_tell & (odds < 1 / _ODDS_FOR_SHEAR)
    classes = [polarity > _CLASS_LIMIT, abs(polarity) <= _CLASS_LIMIT, polarity < -_CLASS_LIMIT]
    kinds = [one_sided & (net > 0), mixed, one_sided & (net < 0)]
    return {
        "mechanism": np.select(kinds, MECHANISMS, ""),
        "polarity": polarity,
        "polarity_class": np.select(classes, MECHANISMS, ""),
        "shear_misclass_chance": misclassed,
    }


def _ln_binomials(count: Array, chosen: Array) -> Array:
    """ln of the binomial coefficient C(count, chosen), for each event."""
    ln_factorial = np.append(0, np.cumsum(np.log(np.arange(1, count.max() + 1))))
    count, chosen = count.astype(int), chosen.astype(int)
    return np.asarray(ln_factorial[count] - ln_factorial[chosen] - ln_factorial[count - chosen])


@cache
def _shear_pushes() -> Array:
    """Whether each of many double couples has a positive sign along each ray of a grid on a cube.

    Its indices are the axis of the ray's largest coordinate, the ray's row and column on that face
    of the cube, and the double couple.
    """
    steps = (np.arange(2 * _CELLS) + 0.5) / _CELLS - 1
    face = np.stack(np.meshgrid(1.0, steps, steps, indexing="ij"), axis=-1)[0]
    rays = np.array([np.roll(face, axis, axis=-1) for axis in range(3)])
    # From one normal to the next, the slip turns by an irrational step.
    normal, rake = hemisphere(_ORIENTATIONS), np.arange(_ORIENTATIONS)[:, None] * np.pi * np.sqrt(2)
    strike = np.cross([0, 0, 1], normal) / np.hypot(normal[:, :1], normal[:, 1:2])
    slip = np.cos(rake) * strike + np.sin(rake) * np.cross(normal, strike)
    return np.asarray((rays @ normal.T) * (rays @ slip.T) > 0, np.uint8)


@kernel()
def _shear_chances(signs: Array, rays: Array, offsets: Array, pushes: Array) -> Array:
    """For each event, three probabilities for a pure shear source seen along the event's rays.

    The first is that all signs agree. The second is that the signs split as the event's own do.
    The third is that their mean is beyond `_CLASS_LIMIT`. All three are NaN for an event with no
    place or with too few signs.
    """
    chances = np.empty((3, len(offsets) - 1))
    pushed = np.empty(_ORIENTATIONS, np.int16)
    for event in range(len(offsets) - 1):
        pushed[:], chances[:, event] = 0, np.nan
        count = net = 0
        for hit in range(offsets[event], offsets[event + 1]):
            x, y, z = abs(rays[hit, 0]), abs(rays[hit, 1]), abs(rays[hit, 2])
            if signs[hit] == 0 or not 0 < x + y + z < math.inf:
                continue
            axis = 0 if x >= max(y, z) else 1 if y >= z else 2
            scale = 0.999 * _CELLS / rays[hit, axis]
            row = int(_CELLS + scale * rays[hit, (axis + 1) % 3])
            column = int(_CELLS + scale * rays[hit, (axis + 2) % 3])
            for each in range(_ORIENTATIONS):
                pushed[each] += pushes[axis, row, column, each]
            count, net = count + 1, net + int(signs[hit])
        if count >= _FEWEST_SIGNS:
            unanimous, as_divided, misclassed = 0, 0, 0
            own, limit = abs(net), int(_CLASS_LIMIT * count)
            for each in range(_ORIENTATIONS):
                lead = abs(2 * pushed[each] - count)
                unanimous += lead == count
                as_divided += lead == own
                misclassed += lead > limit
            # Add 1, since a pattern that none of these orientations gives is still possible.
            chances[0, event] = (unanimous + 1) / (_ORIENTATIONS + 1)
            chances[1, event] = (as_divided + 1) / (_ORIENTATIONS + 1)
            chances[2, event] = misclassed / _ORIENTATIONS
    return chances
