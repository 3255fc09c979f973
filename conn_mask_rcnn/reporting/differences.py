"""How much of the gap between two methods is the luck of the test images."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from conn_mask_rcnn.reporting.scored import Scored

RESAMPLES = 1000
PROTOCOL = f"""\
Differences: a paired bootstrap. Both methods are scored on the same {RESAMPLES:,} resamples of the
images, and the interval holds the middle 95% of their differences. It does not cover the luck of a
training's seed."""


class Difference(NamedTuple):
    """The method's score less the baseline's, as fractions."""

    dataset: str
    method: str
    baseline: str
    score: str
    difference: float
    low: float
    high: float

    @property
    def may_be_noise(self) -> bool:
        return self.low <= 0 <= self.high


def differences_from_first(dataset: str, methods: Mapping[str, Scored]) -> Iterator[Difference]:
    """Of each later method that was scored on the same images as the first."""
    (baseline, first), *others = methods.items()
    others = [(name, each) for name, each in others if sorted(each.names) == sorted(first.names)]
    if not others:
        return
    count = len(first.names)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)

    def resampled(scored: Scored) -> dict[str, np.ndarray]:
        # The weights follow the sorted names, whatever order a method has its images in.
        places = np.argsort(np.argsort(scored.names))
        return scored.resampled(weights[:, places])

    theirs = resampled(first)
    for method, scored in others:
        for key, ours in resampled(scored).items():
            low, high = np.quantile(ours - theirs[key], (0.025, 0.975)).tolist()
            gap = scored.scores[key] - first.scores[key]
            yield Difference(dataset, method, baseline, key, gap, low, high)
