import numpy as np
import pytest
import scipy.stats
import sklearn.metrics

from bnn_jax import metrics
from tests.acquisition.cases import logits_of, probabilities, random_logits

LOGITS = random_logits(5, 200, 4)
LABELS = np.random.default_rng(0).integers(0, 4, 200)
P = probabilities(LOGITS).mean(0)


def test_probabilities_are_averaged_not_logits():
    assert metrics.nll(logits_of([[0.9, 0.1], [0.5, 0.5]]), np.array([0])) == pytest.approx(0.356675, rel=1e-5)


def test_against_scikit_learn():
    assert metrics.nll(LOGITS, LABELS) == pytest.approx(sklearn.metrics.log_loss(LABELS, P), rel=1e-5)
    assert metrics.accuracy(LOGITS, LABELS) == pytest.approx(sklearn.metrics.accuracy_score(LABELS, P.argmax(1)))
    assert metrics.brier(LOGITS, LABELS) == pytest.approx(np.square(P - np.eye(4)[LABELS]).sum(1).mean(), rel=1e-5)
    scores = P[:, 0].round(1)  # with ties
    expected = sklearn.metrics.roc_auc_score(LABELS == 0, scores)
    assert metrics.auroc(scores[LABELS != 0], scores[LABELS == 0]) == pytest.approx(expected, rel=1e-5)


def test_ece_uses_mean_confidence_not_bin_centres():
    assert metrics.ece(logits_of([[0.91, 0.09]]), np.array([0])) == pytest.approx(0.09, rel=1e-5)
    bins = np.digitize(P.max(1), np.linspace(0, 1, 11), right=True)
    gaps = P.max(1) - (P.argmax(1) == LABELS)
    assert metrics.ece(LOGITS, LABELS) == pytest.approx(np.abs(np.bincount(bins, gaps)).sum() / 200, rel=1e-5)


def test_bins_are_closed_on_the_right():
    edges = [0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    count, _, _ = metrics.reliability(logits_of(*([[p, 1 - p]] for p in edges)), np.zeros(6, int))
    assert count.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("name", ["nll", "accuracy", "ece", "brier"])
@pytest.mark.parametrize("label", [4, -1])
def test_a_label_that_is_no_class_never_gives_a_plausible_number(name, label):
    assert np.isnan(getattr(metrics, name)(LOGITS, np.r_[label, LABELS[1:]]))


def test_regression_metrics_use_the_mixture_of_draws():
    outputs, targets = random_logits(5, 200, 2, spread=0.3), LABELS.astype(float)
    density = scipy.stats.norm.pdf(targets, outputs[..., 0], np.exp(outputs[..., 1].astype(float))).mean(0)
    assert metrics.gaussian_nll(outputs, targets) == pytest.approx(-np.log(density).mean(), rel=1e-5)
    expected = sklearn.metrics.root_mean_squared_error(targets, outputs[..., 0].mean(0))
    assert metrics.rmse(outputs, targets) == pytest.approx(expected, rel=1e-5)


def test_joint_nll_rewards_draws_that_are_right_together():
    together, apart = np.log([[0.9, 0.9], [0.1, 0.1]]), np.log([[0.9, 0.1], [0.1, 0.9]])
    assert metrics.joint_nll(together, 2) == pytest.approx(-np.log(0.41) / 2, rel=1e-5)
    assert metrics.joint_nll(apart, 2) == pytest.approx(-np.log(0.09) / 2, rel=1e-5)


def test_the_area_is_divided_by_the_range():
    assert metrics.area_between_curves([10, 20, 50], [1.0, 3.0, 3.0], [1.0, 1.0, 2.0]) == pytest.approx(55 / 40)
