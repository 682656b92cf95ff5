"""Settings of `train-svm`."""

from dataclasses import dataclass

from aecli.settings.base import setting
from aecli.settings.learning import FeatureModelSettings


@dataclass(frozen=True, kw_only=True)
class SvmSettings(FeatureModelSettings):
    c: tuple[float, ...] = setting(
        (0.3, 1.0, 3.0, 10.0, 100.0), "Penalties to try in the inner folds.", above=0
    )
    gamma: tuple[float, ...] = setting(
        (0.1, 0.3, 1.0, 3.0),
        "RBF widths to try, as multiples of 1 / the inputs' total variance.",
        above=0,
    )
    exact_up_to: int = setting(
        20_000, "With more training hits than this, the kernel is approximated.", at_least=1
    )
    landmarks: int = setting(
        600, "Hits that span the approximated kernel.", at_least=2, at_most=10_000
    )
