"""How close one posterior's predictions and choices are to another's."""

import dataclasses

import numpy as np
import scipy.special
import scipy.stats

from bnn_jax import acquisition
from bnn_jax.active.pool import overlap

_BINS, _DEVIATIONS = 200, 8


@dataclasses.dataclass(frozen=True, eq=False)
class Beliefs:
    """What a posterior predicts, and what it would like labelled.

    Attributes:
      predictive: Each test row's probabilities [N, C]: of the classes, or of bins of a real target.
      scores: Each unlabelled row's BALD or epistemic variance [M].
    """

    predictive: np.ndarray
    scores: np.ndarray


def bin_edges(targets: np.ndarray) -> np.ndarray:
    """The inner edges of fine bins that reach far beyond real `targets` [N]."""
    return targets.mean() + targets.std() * np.linspace(-_DEVIATIONS, _DEVIATIONS, _BINS - 1)


def beliefs_of(test: np.ndarray, pool: np.ndarray, edges: np.ndarray | None = None) -> Beliefs:
    """From the outputs on `test` [T, N, D] and `pool` [T, M, D] rows. A regression needs `bin_edges`."""
    test = np.asarray(test, np.float64)
    if edges is None:
        return Beliefs(scipy.special.softmax(test, -1).mean(0), np.asarray(acquisition.bald(pool)))
    below = sum(scipy.special.ndtr((edges - draw[:, :1]) / np.exp(draw[:, 1:])) for draw in test) / len(test)
    return Beliefs(np.diff(below, prepend=0, append=1), np.asarray(acquisition.epistemic_variance(pool)))


def compare(ours: Beliefs, reference: Beliefs, batch: int, has_classes: bool) -> dict[str, float | None]:
    """The four measures. A real target has no top class, and scores that are all equal have no order."""
    same_class = ours.predictive.argmax(1) == reference.predictive.argmax(1)
    scores = ours.scores, reference.scores
    ordered = all(np.ptp(values) > 0 for values in scores)
    return {
        "agreement": float(same_class.mean()) if has_classes else None,
        "total_variation": float(np.abs(ours.predictive - reference.predictive).sum(1).mean() / 2),
        "bald_rank_correlation": float(scipy.stats.spearmanr(*scores).statistic) if ordered else None,
        "batch_overlap": overlap(*(np.argsort(-values)[:batch] for values in scores)) if ordered else None,
    }
