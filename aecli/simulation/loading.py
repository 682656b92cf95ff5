"""A simulated compression test at a constant displacement rate, with known stages."""

from dataclasses import dataclass

import numpy as np

from aecli.columns import STAGES
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table

_ROWS = 400
_AREA_M2 = np.pi * 0.025**2
_HEIGHT_M = 0.1
_ELASTIC_STRAIN = 4e-3  # at which the elastic line would reach the strength
_LOAD_NOISE = 0.002  # of the strength
_STRAIN_NOISE = 0.001  # of the elastic strain
_SOFTENING, _SOFTENED = 0.15, 0.08  # from the peak to failure: the travel, and the stress lost
_RESIDUAL = 0.2  # the travel after failure


@dataclass(frozen=True)
class Compression:
    """Stress is a share of the strength, and travel is scaled so that the elastic slope is 1."""

    duration_s: float
    strength_pa: float
    approach: float  # travel before the platen touches
    closure: float  # stress where compaction ends
    onset: float  # stress where yield begins
    closure_power: float  # both bends are powers of the travel, and join the line with no kink
    yield_power: float
    drop: float  # stress lost at once at failure

    @classmethod
    def draw(cls, rng: np.random.Generator, duration_s: float, strength_pa: float) -> "Compression":
        ranges = [(0.02, 0.08), (0.15, 0.35), (0.65, 0.85), (1.7, 2.5), (1.7, 2.5), (0.3, 0.6)]
        return cls(duration_s, strength_pa, *(rng.uniform(*ends) for ends in ranges))

    @property
    def _edges(self) -> Array:
        """The travel where each stage starts, at failure and at the end."""
        compaction, bend = self.closure_power * self.closure, self.yield_power * (1 - self.onset)
        elastic = self.onset - self.closure
        return np.cumsum([self.approach, compaction, elastic, bend, _SOFTENING, _RESIDUAL])

    @property
    def _edges_s(self) -> Array:
        return np.asarray(self._edges / self._edges[-1] * self.duration_s)

    @property
    def failure_s(self) -> float:
        return float(self._edges_s[-2])

    def stages(self, specimen: str) -> list[Stage]:
        edges = np.delete(self._edges_s, -2).tolist()
        return [Stage(specimen, *each) for each in zip(STAGES, edges, edges[1:], strict=False)]

    def stress(self, time_s: Array) -> Array:
        """The true stress, as a share of the strength."""
        edges = self._edges_s
        closing, rising, bending, softening, sliding = np.clip(
            (time_s - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1
        )
        return np.asarray(
            self.closure * closing**self.closure_power
            + (self.onset - self.closure) * rising
            + (1 - self.onset) * (1 - (1 - bending) ** self.yield_power)
            - _SOFTENED * softening**2
            - (self.drop + 0.15 * sliding) * (sliding > 0)
        )

    def record(self, rng: np.random.Generator, rows: int = _ROWS) -> Table:
        """What the press saves, noise included."""
        time_s = np.linspace(0, self.duration_s, rows)
        stress_pa = self.strength_pa * rng.normal(self.stress(time_s), _LOAD_NOISE)
        strain = _ELASTIC_STRAIN * rng.normal(np.linspace(0, self._edges[-1], rows), _STRAIN_NOISE)
        return {
            "time_s": time_s,
            "load_n": stress_pa * _AREA_M2,
            "stress_pa": stress_pa,
            "displacement_m": strain * _HEIGHT_M,
        }
