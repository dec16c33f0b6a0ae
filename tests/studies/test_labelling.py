import numpy as np

from bnn_jax.data.dataset import Dataset
from experiments import labelling


def test_a_rare_class_is_followed_along_its_length_past_nearer_rows_of_another():
    line = np.c_[np.linspace(0, 6, 20), np.zeros(20)]
    others = np.random.default_rng(0).uniform((-6, 1), (6, 12), (1_980, 2))
    data = Dataset("", np.float32(np.r_[line, others]), np.int32(np.arange(2_000) < 20), ("other", "rare"))
    (found,) = labelling.hunts(data, seed=0)
    assert found["labels"] == 20 and found["found"] >= 0.9
