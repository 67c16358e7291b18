import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit

from scorewright import AdjustedProbability, NaiveBayesScore
from tests.batches.test_batches import labelled

pytestmark = pytest.mark.slow

TABLE = labelled().rename({"a": "a.b"})
FEATURES = TABLE.drop("y", "weight", "fold")


def in_spark(estimator, session, table, **roles):
    from scorewright.spark import fit

    frame = session.createDataFrame(table.to_arrow()).repartition(8).persist()
    return fit(estimator, frame, "y", weight="weight", **roles)


def test_naive_bayes_over_eight_partitions_is_the_same_model(spark):
    expected = NaiveBayesScore().fit(FEATURES, TABLE["y"], TABLE["weight"])
    fitted = in_spark(NaiveBayesScore(), spark, TABLE.drop("fold"))
    assert fitted.model_.program == expected.model_.program


def test_apm_over_eight_partitions_has_the_same_weights_on_the_same_folds(spark):
    expected = AdjustedProbability(cv=PredefinedSplit(TABLE["fold"]))
    expected.fit(FEATURES, TABLE["y"], TABLE["weight"])
    fitted = in_spark(AdjustedProbability(), spark, TABLE, fold="fold")
    pairs = zip(fitted.model_.program.nodes, expected.model_.program.nodes, strict=True)
    for ours, theirs in pairs:
        if hasattr(ours, "table"):
            np.testing.assert_allclose(ours.table, theirs.table, rtol=0, atol=1e-8)
        elif hasattr(ours, "constant"):
            assert ours.constant == pytest.approx(theirs.constant, rel=0, abs=1e-8)
        else:
            assert ours == theirs
