import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import hinge_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from lipbus.models.base.arrays import STREAM_TICKS, product
from lipbus.models.frontends.context import Context, RunningMean
from lipbus.models.frontends.front_end import Block
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.calibration import couple
from lipbus.models.training.data.table import Table, indicator
from lipbus.models.training.fitting.discriminants import discriminants
from lipbus.models.training.fitting.hinge import fit_hinge, fit_sigmoids
from lipbus.models.training.fitting.nystroem import (
    Problem,
    fit_smooth_hinge,
    fit_squares,
    kernel_map,
)

ROWS, LABELS = load_digits(return_X_y=True)
ROWS = (ROWS / 16 - 0.25).astype(np.float32)
TRAIN, TEST = slice(0, 600), slice(600, 900)


def hinge(labels=LABELS, units=10, **settings):
    settings = ClassifierSettings(loss="hinge", **settings)
    machine = fit_hinge(settings, ROWS[TRAIN], labels[TRAIN], np.arange(600), units)
    kernel = {"polynomial": "poly"}.get(settings.kernel, settings.kernel)
    gamma = machine.kernel_map.gamma
    oracle = SVC(
        C=settings.cost, kernel=kernel, gamma=gamma, coef0=1, decision_function_shape="ovo"
    )
    return machine, oracle


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_one_against_one_gives_libsvms_decision_values(kernel):
    machine, oracle = hinge(strategy="one-against-one", kernel=kernel)
    expected = oracle.fit(ROWS[TRAIN], LABELS[TRAIN]).decision_function(ROWS[TEST])
    np.testing.assert_allclose(machine.decide(ROWS[TEST])[0], expected, atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_one_against_all_gives_libsvms_decision_values(kernel):
    machine, oracle = hinge(kernel=kernel)
    expected = (
        OneVsRestClassifier(oracle).fit(ROWS[TRAIN], LABELS[TRAIN]).decision_function(ROWS[TEST])
    )
    np.testing.assert_allclose(machine.decide(ROWS[TEST])[0], expected, atol=0.01)


@pytest.mark.parametrize("strategy", ["one-against-one", "one-against-all"])
@pytest.mark.parametrize("classes", [2, 10])
def test_posteriors_are_right_even_when_some_units_have_no_example(strategy, classes):
    labels = LABELS % classes * 2 + 1
    machine, _ = hinge(labels, 21, strategy=strategy)
    posteriors = np.exp(machine.log_posteriors(machine.decide(ROWS[TEST])[0]))
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-3)
    assert np.mean(posteriors.argmax(axis=1) == labels[TEST]) > 0.9


def test_pairwise_coupling_gives_libsvms_probabilities():
    with warnings.catch_warnings(action="ignore"):
        svm = SVC(probability=True, decision_function_shape="ovo", random_state=0).fit(
            ROWS[TRAIN], LABELS[TRAIN]
        )
        pairwise = 1 / (1 + np.exp(svm.probA_ * svm.decision_function(ROWS[TEST]) + svm.probB_))
        expected = svm.predict_proba(ROWS[TEST])
    # libsvm iterates to a tolerance where we solve exactly.
    np.testing.assert_allclose(couple(pairwise, *np.triu_indices(10, 1)), expected, atol=0.005)


def test_platts_sigmoids_are_logistic_regressions_on_softened_targets():
    random = np.random.default_rng(0)
    machines, are_positive = np.repeat([0, 1], 300), random.random(600) < 0.3
    values = random.normal(size=600) * np.where(machines, 0.05, 1) + are_positive * 2 - 1
    for machine, fitted in enumerate(fit_sigmoids(machines, values, are_positive, 2).T):
        own, yes = values[machines == machine], are_positive[machines == machine]
        targets = np.where(yes, (yes.sum() + 1) / (yes.sum() + 2), 1 / ((~yes).sum() + 2))
        oracle = LogisticRegression(C=1e9, tol=1e-9)
        oracle.fit(np.tile(own, 2)[:, None], np.repeat([1, 0], 300), np.r_[targets, 1 - targets])
        np.testing.assert_allclose(fitted, [oracle.coef_[0, 0], oracle.intercept_[0]], atol=0.01)


def test_the_least_squares_svm_is_ridge_regression_on_nystroem_features():
    targets, kernel = (
        indicator(LABELS[TRAIN], 10).T.tocsr(),
        kernel_map(ClassifierSettings(), ROWS[:150]),
    )
    machine = fit_squares(kernel, ROWS[TRAIN], targets, 10)[0]
    features = Nystroem(gamma=kernel.gamma, n_components=150).fit(ROWS[:150]).transform
    oracle = Ridge(alpha=0.1).fit(features(ROWS[TRAIN]), targets.toarray())
    np.testing.assert_allclose(
        machine.decide(ROWS[TEST])[0], oracle.predict(features(ROWS[TEST])), atol=0.005
    )


def test_descent_widens_the_margin_and_does_as_well_as_libsvm():
    targets, symbols = indicator(LABELS[TRAIN], 10).T.tocsr(), np.array(list("0123456789"))
    random, settings, losses = np.random.default_rng(0), ClassifierSettings(), []
    for steps in (0, 30):
        problem = Problem(ROWS[TRAIN], targets, symbols, settings.cost)
        machine = fit_smooth_hinge(random, kernel_map(settings, ROWS[:600:2]), problem, steps)
        losses.append(hinge_loss(LABELS[TRAIN], machine.decide(ROWS[TRAIN])[0] / 4))
    assert losses[1] < losses[0] / 2
    accuracy = np.mean(machine.decide(ROWS[TEST])[0].argmax(axis=1) == LABELS[TEST])
    assert (
        accuracy > SVC(C=10).fit(ROWS[TRAIN], LABELS[TRAIN]).score(ROWS[TEST], LABELS[TEST]) - 0.02
    )


def test_the_discriminants_are_scikit_learns():
    rows = ROWS + np.random.default_rng(0).normal(size=ROWS.shape).astype(np.float32) / 10
    balanced = np.concatenate([np.flatnonzero(digit == LABELS)[:150] for digit in range(10)])
    context = Context([0], typical=np.zeros(64, np.float32))
    table = Table(context, [(Block(rows, np.ones(len(rows), bool), None), RunningMean(context))])
    _, directions, _ = discriminants(table, table.starts[0] + balanced, LABELS[balanced], 10, 5, 0)
    oracle = LinearDiscriminantAnalysis(solver="eigen").fit(rows[balanced], LABELS[balanced])
    np.testing.assert_allclose(np.abs(directions), np.abs(oracle.scalings_[:, :5]), atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (400, 96), (768, 79), (128, 3000), (3000, 210)])
def test_a_rows_product_is_the_same_in_any_company(shape):
    random = np.random.default_rng(0)
    matrix = random.standard_normal(shape, np.float32)
    rows = random.standard_normal((STREAM_TICKS, shape[0]), np.float32)
    whole = product(rows, matrix)
    np.testing.assert_allclose(whole, rows.astype(float) @ matrix, atol=1e-3)
    for start, stop in [(0, 0), (0, 1), (1, 4), (2, 9), (7, 64)]:
        assert np.array_equal(product(rows[start:stop], matrix), whole[start:stop])
