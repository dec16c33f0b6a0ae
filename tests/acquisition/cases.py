"""Small predictions whose scores are known, and float64 answers by the textbook formulas."""

import itertools

import numpy as np
from scipy.special import entr, softmax

# Each is one row's probabilities under four draws. A and B are independent, and C says nothing.
A = [[1, 0], [1, 0], [0, 1], [0, 1]]
B = [[0.9, 0.1], [0.1, 0.9], [0.9, 0.1], [0.1, 0.9]]
C = [[0.5, 0.5]] * 4


def logits_of(*rows):
    with np.errstate(divide="ignore"):
        return np.log(np.array(rows, np.float32)).swapaxes(0, 1)


def random_logits(draws, rows, classes, seed=0, spread=1.5):
    generator = np.random.default_rng(seed)
    shared = generator.normal(size=(1, rows, classes))
    return (shared + spread * generator.normal(size=(draws, rows, classes))).astype(np.float32)


def probabilities(logits):
    return softmax(np.asarray(logits, np.float64), axis=-1)


def bald64(logits):
    p = probabilities(logits)
    return entr(p.mean(0)).sum(-1) - entr(p).sum(-1).mean(0)


def joint_entropy(p, rows):
    """By enumerating every combination of the rows' labels."""
    combinations = itertools.product(range(p.shape[2]), repeat=len(rows))
    return sum(entr(p[:, rows, labels].prod(1).mean()) for labels in combinations)


def joint_information(p, rows):
    return joint_entropy(p, rows) - entr(p[:, rows]).sum((1, 2)).mean()
