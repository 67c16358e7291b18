import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from scorewright import AdjustedProbability, NaiveBayesScore
from scorewright.validation import (
    at_base_rate,
    cross_validated,
    grouped_folds,
    quality,
    scored,
    survey_weights,
)
from scorewright_runtime import InputError
from tests.samples import mixed_table


@pytest.mark.parametrize("classes", [2, 3])
def test_quality_agrees_with_scikit_learn(classes):
    table, y = mixed_table(classes=classes)
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    fitted = NaiveBayesScore().fit(table, y)
    (found,) = quality(scored(fitted.model_, table, y, weights))
    given = fitted.predict_proba(table)
    ranked = given[:, 1] if classes == 2 else given
    assert (found.auc, found.log_loss, found.accuracy) == pytest.approx(
        (
            roc_auc_score(y, ranked, sample_weight=weights, multi_class="ovr"),
            log_loss(y, given, sample_weight=weights),
            accuracy_score(y, fitted.predict(table), sample_weight=weights),
        )
    )


def test_held_out_quality_is_not_flattered_by_binning_or_selection():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 60)), random.integers(0, 2, 600)
    fitted = NaiveBayesScore(selection=None).fit(x, y)
    assert quality(scored(fitted.model_, x, y))[0].auc > 0.7
    (held_out,) = quality(cross_validated(fitted, x, y))
    assert held_out.auc < 0.56
    assert held_out.basis == "5-fold cross-validation on 600 rows"


def test_groups_keep_a_customers_rows_from_vouching_for_each_other():
    random = np.random.default_rng(0)
    customer = np.arange(100).repeat(30)
    table, y = pl.DataFrame({"town": customer.astype(str)}), random.integers(0, 2, 100)[customer]
    fitted = AdjustedProbability(cv=grouped_folds(customer)).fit(table, y)
    assert quality(cross_validated(fitted, table, y))[0].auc > 0.95
    assert quality(cross_validated(fitted, table, y, groups=customer))[0].auc < 0.6


def test_a_class_of_one_row_gives_no_figure():
    x, y = np.arange(9.0)[:, None], [0] * 8 + [1]
    assert cross_validated(NaiveBayesScore().fit(x, y), x, y) is None


def test_survey_weights_do_not_depend_on_their_unit():
    weights = np.array([1.0, 1.0, 4.0])
    np.testing.assert_allclose(survey_weights(weights * 1e6), survey_weights(weights))
    assert survey_weights(weights).sum() == pytest.approx(6**2 / 18)


def test_a_base_rate_reweights_the_classes():
    table, y = mixed_table()
    results = at_base_rate(scored(NaiveBayesScore().fit(table, y).model_, table, y), 0.03)
    assert np.average(y, weights=results.weights) == pytest.approx(0.03)


def test_a_label_that_is_no_class_is_refused():
    table, y = mixed_table()
    with pytest.raises(InputError, match="row 1: 7 is no class"):
        scored(NaiveBayesScore().fit(table, y).model_, table[:2], [0, 7])
