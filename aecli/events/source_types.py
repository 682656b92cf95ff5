"""A moment tensor's decomposition, axes, nodal planes and mechanism, with their errors.

A tensor is held as a vector of its `TENSOR` components, with the last three times √2. Lengths and
angles are then the same in any frame. Opening is positive. Directions take z as up and y as north.
"""

import numpy as np

from aecli.records.location import SHARES, TENSOR
from aecli.records.tables import Array, Table

_ROWS, _COLUMNS = np.array([0, 1, 2, 1, 0, 0]), np.array([0, 1, 2, 2, 2, 1])
_SCALE = np.sqrt([1, 1, 1, 2, 2, 2])
_EXPLOSION = np.array([1, 1, 1, 0, 0, 0]) / np.sqrt(3)
# The mechanism follows from the angle between a tensor and its deviatoric part. It is 0° for slip,
# and 60° for a crack that only opens, at a Poisson's ratio of 0.25. The border between them is at
# the eigenvalues 6, 1 and −2, where Ohtsu's shear ratio is 50 %. No mechanism is given if the error
# of the angle reaches down to 5° for a crack, or up to 50° for slip.
_MIXED_MODE = np.arcsin(5 / np.sqrt(3 * 41))
_SURELY_SLIP, _SURELY_CRACK = np.radians([5, 50])


def hemisphere(count: int) -> Array:
    """Unit vectors that lie evenly over the upper hemisphere, on a Fibonacci spiral."""
    z, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])


def dyads(first: Array, second: Array) -> Array:
    """The vectors d for which d · m = firstᵀ M second, where m is the vector of the tensor M."""
    products = first[..., _ROWS] * second[..., _COLUMNS]
    if second is not first:
        products = (products + first[..., _COLUMNS] * second[..., _ROWS]) / 2
    return np.asarray(products * _SCALE)


def vectors(events: Table) -> Array:
    """The columns `TENSOR` as vectors."""
    return np.asarray(np.column_stack([events[name] for name in TENSOR]) * _SCALE)


def matrices(tensors: Array) -> Array:
    return np.asarray((tensors / _SCALE)[..., [[0, 5, 4], [5, 1, 3], [4, 3, 2]]])


def shares(eigenvalues: Array) -> Array:
    """ISO, CLVD and DC after Vavryčuk (2015), from sorted eigenvalues. Their sizes add up to 1."""
    low, middle, high = eigenvalues.T
    uneven = high + low - 2 * middle
    parts = np.array([(high + middle + low) / 3, 2 * uneven / 3, (high - low - abs(uneven)) / 2])
    return np.asarray(parts / abs(parts).sum(axis=0))


def hudson(eigenvalues: Array) -> tuple[Array, Array]:
    """The place u, v on the source-type plot of Hudson and others (1989)."""
    low, middle, high = eigenvalues.T / abs(eigenvalues).max(axis=1)
    return -2 * (high + low - 2 * middle) / 3, (high + middle + low) / 3


def trend_and_plunge_deg(axes: Array) -> tuple[Array, Array]:
    """The direction of each axis' lower end: clockwise from y, and down from the horizontal."""
    east, north, up = axes.T * np.where(axes[:, 2] > 0, -1, 1)
    return np.degrees(np.arctan2(east, north)) % 360, np.degrees(np.arcsin(abs(up).clip(max=1)))


def strike_dip_and_rake_deg(normal: Array, slip: Array) -> tuple[Array, Array, Array]:
    """After Aki and Richards: the plane dips to the right of its strike."""
    upwards = np.where(normal[:, 2:] < 0, -1, 1)
    normal, slip = normal * upwards, slip * upwards
    strike = np.arctan2(-normal[:, 1], normal[:, 0])
    along = np.column_stack([np.sin(strike), np.cos(strike), np.zeros(len(strike))])
    rake = np.arctan2(np.vecdot(slip, np.cross(normal, along)), np.vecdot(slip, along))
    dip = np.arccos(normal[:, 2].clip(max=1))
    return np.degrees(strike) % 360, np.degrees(dip), np.degrees(rake)


def describe(tensors: Array, covariance: Array, student: Array) -> Table:
    """The columns of these tensors. Errors are `student` standard deviations, to first order."""

    def error(gradient: Array) -> Array:
        variance = np.vecdot(gradient, np.einsum("nij,nj->ni", covariance, gradient))
        return np.asarray(student * np.sqrt(abs(variance)))

    values, axes = np.linalg.eigh(matrices(tensors))
    p, b, t = np.moveaxis(axes, 2, 0)
    low, middle, high = values.T
    tiny = 1e-12 * abs(values).max(axis=1)
    table = dict(zip(TENSOR, (tensors / _SCALE).T, strict=True))
    table |= dict(zip(SHARES, shares(values), strict=True))
    uneven = 2 / 3 * (dyads(t, t) + dyads(p, p) - 2 * dyads(b, b))
    for name, gradient in (("iso", _EXPLOSION / np.sqrt(3)), ("clvd", uneven)):
        # The sizes of the three parts add up to that of the largest eigenvalue, or a little more.
        spread = error(np.broadcast_to(gradient, tensors.shape))
        table[f"{name}_share_error"] = (spread / abs(values).max(axis=1)).clip(max=1)

    def turn(first: Array, second: Array, gap: Array) -> Array:
        """The error of the rotation in the plane of two axes whose eigenvalues are `gap` apart."""
        sine = 2 * error(dyads(first, second)) / (gap + tiny)
        is_real = sine < 0.8  # a smaller gap may come from noise, and the axes are then undefined
        return np.where(is_real, np.arcsin(sine.clip(max=1)), np.pi) / 2

    t_to_b, p_to_b = turn(t, b, high - middle), turn(p, b, middle - low)
    t_to_p = turn(t, p, high - low)
    for name, axis, to_b in (("t", t, t_to_b), ("p", p, p_to_b)):
        table[f"{name}_trend_deg"], table[f"{name}_plunge_deg"] = trend_and_plunge_deg(axis)
        table[f"{name}_error_deg"] = np.degrees(np.hypot(to_b, t_to_p)).clip(max=90)
    one, other = (t + p) / np.sqrt(2), (t - p) / np.sqrt(2)
    planes = np.array([strike_dip_and_rake_deg(one, other), strike_dip_and_rake_deg(other, one)])
    planes = np.where(planes[0, 1] >= planes[1, 1], planes, planes[::-1])
    for number, plane in enumerate(planes, 1):
        names = (f"{name}_{number}_deg" for name in ("strike", "dip", "rake"))
        table |= dict(zip(names, plane, strict=True))
    opening = (high + low - 2 * middle) / (high - low + tiny)
    table["tensile_angle_deg"] = np.degrees(np.arcsin(opening.clip(-1, 1)))

    # The isotropic part decides the mechanism, because noise affects it far less than DC and CLVD.
    isotropic = tensors @ _EXPLOSION
    deviatoric = tensors - isotropic[:, None] * _EXPLOSION
    rest = np.linalg.norm(deviatoric, axis=1) + tiny
    angle = np.arctan2(abs(isotropic), rest)
    gradient = np.outer(np.sign(isotropic) * np.cos(angle), _EXPLOSION)
    gradient -= (np.sin(angle) / rest)[:, None] * deviatoric
    angle_error = error(gradient) / np.hypot(isotropic, rest)
    is_dipole = abs(table["clvd_share"]) - table["clvd_share_error"] > table["dc_share"]
    cracks = (angle > _MIXED_MODE) | (is_dipole & (table["clvd_share"] * isotropic > 0))
    cracks &= angle - angle_error > _SURELY_SLIP
    slips = (angle <= _MIXED_MODE) & (angle + angle_error < _SURELY_CRACK) & ~is_dipole
    kinds = [cracks & (isotropic > 0), cracks, slips]
    return table | {"mechanism": np.select(kinds, ["tensile", "compaction", "shear"], "")}
