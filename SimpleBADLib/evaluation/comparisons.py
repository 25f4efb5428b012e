"""The paper's tests between methods, with Bonferroni's correction."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which loads its slow `stats` on first use

from .bootstrap import percentile_interval

ALPHA = 0.05
STRONG = 1e-4
_ROUNDING = 1e-6  # smaller differences count as none, since their sign may be consistent


@dataclass(frozen=True)
class Comparison:
    measure: str
    first: str
    second: str
    test: str
    difference: float  # first − second, averaged over the pairs or the draws
    p: float
    level: float  # α divided by the number of tests
    significant: bool
    low: float = np.nan  # the percentile interval at that level, for the bootstrap
    high: float = np.nan

    @property
    def mark(self) -> str:
        return "" if not self.significant else "**" if self.p < STRONG else "*"


@dataclass(frozen=True)
class Family:
    """How one measure is compared. `differences` gives those of two methods, over pairs or over bootstrap draws."""

    measure: str
    bootstrapped: bool
    differences: Callable[[str, str], np.ndarray]

    @classmethod
    def paired(cls, measure: str, values: Mapping[str, np.ndarray]) -> "Family":
        return cls(measure, False, lambda first, second: values[first] - values[second])


def in_pairs[T](healthy: Sequence[T], pathological: Sequence[T]) -> list[tuple[T, T]]:
    """In table order, cycling the smaller group."""
    count = max(len(healthy), len(pathological)) if healthy and pathological else 0
    return [(healthy[index % len(healthy)], pathological[index % len(pathological)]) for index in range(count)]


def compare(methods: Sequence[str], families: Sequence[Family]) -> list[Comparison]:
    tests = []
    for family in families:
        for first, second in itertools.combinations(methods, 2):
            differences = family.differences(first, second)
            if len(differences := differences[np.isfinite(differences)]) > 1:
                tests.append((family, first, second, differences))
    return [_test(*test, ALPHA / len(tests)) for test in tests]


def _test(family: Family, first: str, second: str, differences: np.ndarray, level: float) -> Comparison:
    differences = np.where(np.abs(differences) < _ROUNDING, 0, differences)
    mean = float(differences.mean())
    if not family.bootstrapped:
        p = float(scipy.stats.wilcoxon(differences, method="approx").pvalue) if differences.any() else 1.0
        return Comparison(family.measure, first, second, "wilcoxon", mean, p, level, p < level)
    low, high = percentile_interval(differences, level)
    smaller_tail = min((differences <= 0).sum(), (differences >= 0).sum())
    p = min(2 * float(smaller_tail + 1) / (len(differences) + 1), 1.0)
    return Comparison(family.measure, first, second, "bootstrap", mean, p, level, low > 0 or high < 0, low, high)
