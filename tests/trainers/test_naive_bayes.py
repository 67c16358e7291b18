import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import CategoricalNB

from scorewright import NaiveBayesScore
from scorewright_runtime import InputError
from tests.samples import mixed_table, same_bits


def test_the_worked_example():
    rows = (
        [("Présent", "Non", "Oui")] * 4
        + [("Présent", "Oui", "Non")]
        + [("Absent", "Non", "Non")] * 2
        + [("Absent", "Oui", "Oui")]
        + [("Absent", "Oui", "Non")] * 2
    )
    table = pl.DataFrame(rows, ["Maladie", "Marié", "Etud.Sup"], orient="row")
    fitted = NaiveBayesScore(selection=None, reference={"Marié": "Oui", "Etud.Sup": "Non"})
    fitted.fit(table.drop("Maladie"), table["Maladie"])
    functions = fitted.classification_functions_
    assert functions.header == ("column", "bin", "Absent", "Présent", "score")
    assert [(*row[:2], *(round(value, 6) for value in row[2:])) for row in functions.rows] == [
        ("Marié", "Non", -0.287682, 0.916291, 1.203973),
        ("Etud.Sup", "Oui", -0.916291, 0.916291, 1.832581),
        ("(intercept)", "", -1.589235, -3.198673, -1.609438),
    ]
    result = fitted.model_.score_row({"Marié": "Oui", "Etud.Sup": "Oui"})
    assert result["probability_Présent"] == pytest.approx(5 / 9, abs=1e-9)


def coded_table(classes, rows=400):
    random = np.random.default_rng(1)
    y = random.integers(0, classes, rows)
    codes = (random.integers(0, 3, (rows, 4)) + y[:, None] * [1, 1, 0, 0]) % [4, 5, 3, 3]
    return codes, pl.DataFrame(codes).cast(pl.String), y


@pytest.mark.parametrize("classes", [2, 3])
def test_it_equals_categorical_naive_bayes(classes):
    codes, table, y = coded_table(classes)
    prior = (np.bincount(y) + 1) / (len(y) + classes)
    expected = CategoricalNB(class_prior=prior).fit(codes, y).predict_proba(codes)
    got = NaiveBayesScore(selection=None).fit(table, y).predict_proba(table)
    np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_without_a_reference_each_class_has_a_coefficient_for_every_bin(classes):
    codes, table, y = coded_table(classes)
    fitted = NaiveBayesScore(selection=None, reference=False).fit(table, y)
    totals = np.bincount(y)
    expected = {("(intercept)", ""): np.log((totals + 1) / (len(y) + classes))}
    for name, own in zip(table.columns, codes.T, strict=True):
        for code in set(own):
            counts = np.bincount(y[own == code], minlength=classes)
            expected[name, str(code)] = np.log((counts + 1) / (totals + len(set(own))))
    listed = {row[:2]: row[2 : 2 + classes] for row in fitted.classification_functions_.rows}
    assert listed == {key: pytest.approx(own, abs=1e-9) for key, own in expected.items()}


def test_selection_follows_a_literal_leave_one_out():
    codes, table, y = coded_table(3, rows=60)

    def loss(columns):
        total = 0.0
        for row in range(len(y)):
            others = np.arange(len(y)) != row
            prior = (np.bincount(y[others]) + 1) / (len(y) + 2)
            if columns:
                peer = CategoricalNB(class_prior=prior, min_categories=codes.max(0)[columns] + 1)
                prior = peer.fit(codes[others][:, columns], y[others]).predict_proba(
                    codes[[row]][:, columns]
                )[0]
            total -= np.log(prior[y[row]])
        return total

    chosen = []
    while True:
        best = min(set(range(4)) - set(chosen), key=lambda j: loss([*chosen, j]))
        if loss(chosen) - loss([*chosen, best]) < 1:
            break
        chosen.append(best)
    used = NaiveBayesScore().fit(table, y).model_.program.used_inputs
    assert [column.name for column in used] == [table.columns[j] for j in sorted(chosen)]
    assert chosen


def test_relevance_is_mutual_information_less_its_bias():
    from sklearn.metrics import mutual_info_score

    codes, table, y = coded_table(2)
    expected = mutual_info_score(codes[:, 0], y) - 3 / (2 * len(y))
    assert NaiveBayesScore().fit(table, y).relevance_["column_0"] == pytest.approx(expected)


@pytest.mark.parametrize("selection", ["forward", None])
@pytest.mark.parametrize("classes", [2, 3])
def test_batches_and_merged_models_equal_one_fit_on_the_same_bins(selection, classes):
    table, y = mixed_table(900, classes)
    batched = NaiveBayesScore(selection=selection).partial_fit(table[:300], y[:300])
    batched.partial_fit(table[300:].select(table.columns[::-1]), y[300:])

    def fitted(rows):
        return NaiveBayesScore(selection=selection, bins=batched.bins_).fit(table[rows], y[rows])

    whole, merged = fitted(slice(None)), fitted(slice(500)).merge(fitted(slice(500, None)))
    assert whole.model_.program == batched.model_.program == merged.model_.program


def test_a_class_may_first_occur_in_a_later_batch():
    table, y = mixed_table(600, 3)
    fitted = NaiveBayesScore().partial_fit(table.filter(y < 2), y[y < 2], classes=[0, 1, 2])
    fitted.partial_fit(table.filter(y == 2), y[y == 2])
    assert set(fitted.predict(table)) == {0, 1, 2}


def test_a_refused_batch_leaves_the_model_as_it_was():
    table, y = mixed_table()
    fitted = NaiveBayesScore().fit(table, y)
    before = fitted.model_.score(table)
    with pytest.raises(InputError, match="7 is not one of the classes"):
        fitted.partial_fit(table[:1], [7])
    assert same_bits(fitted.model_.score(table), before)


def test_models_with_other_bins_are_not_merged():
    one, other = (NaiveBayesScore().fit(*mixed_table(seed=seed)) for seed in (0, 1))
    with pytest.raises(InputError, match="same bins"):
        one.merge(other)


def test_two_thousand_columns_neither_underflow_nor_give_nan():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    x = random.normal(size=(200, 2_000)) + 2 * y[:, None]
    fitted = NaiveBayesScore(selection=None).fit(x, y)
    assert np.abs(fitted.decision_function(x)).min() > 800
    assert (fitted.predict_proba(x).argmax(axis=1) == y).all()
