import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bnn_jax import UserError, acquisition
from tests.acquisition.cases import probabilities, random_logits

P = probabilities(random_logits(4, 6, 3))


@pytest.mark.parametrize("saved", [P.round(4), P.astype(np.float16)])
def test_the_declared_kind_is_used_and_the_input_is_unchanged(saved):
    array = saved.transpose(1, 2, 0).copy()
    assert_allclose(np.exp(acquisition.as_logits(array, kind="probs", axes="NCT")), saved, rtol=1e-3)
    assert_array_equal(array, saved.transpose(1, 2, 0))
    assert_array_equal(acquisition.as_logits(saved, kind="logits"), saved.astype(np.float32))


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_non_finite_value_is_refused_by_draw_and_row(poison):
    logits = random_logits(4, 6, 3)
    logits[2, 5, 1] = poison
    with pytest.raises(UserError, match="draw 2, row 5"):
        acquisition.as_logits(logits.transpose(1, 2, 0), kind="logits", axes="NCT")


def test_wrong_axes_are_refused_with_the_right_ones():
    with pytest.raises(UserError, match='axes="NCT"'):
        acquisition.as_logits(P.transpose(1, 2, 0), kind="probs")


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (random_logits(4, 6, 3), {"kind": "probs"}, "negative"),
        (random_logits(4, 6, 3), {"kind": "log_probs"}, "does not sum to 1"),
        (P[0], {"kind": "probs"}, "three non-empty axes"),
        (P, {"kind": "prob"}, "Did you mean 'probs'"),
        (P, {"kind": "probs", "axes": "TNN"}, "axes must order"),
        (np.full((1, 1, 2), -np.inf), {"kind": "logits"}, "every class"),
    ],
)
def test_other_mistakes(array, options, message):
    with pytest.raises(UserError, match=message):
        acquisition.as_logits(array, **options)
