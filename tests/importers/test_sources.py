"""Every source and mode keeps the promise, in the runtime and in every engine."""

import numpy as np
import pytest

from scorewright import convert
from scorewright.ir.model import Model
from tests.importers.sources import EVERY_SOURCE, assert_source_agrees, fitted

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", EVERY_SOURCE)
def test_source_agrees_on_every_boundary(name):
    assert_source_agrees(*fitted(name))


@pytest.mark.parametrize("name", EVERY_SOURCE)
def test_saved_model_gives_the_results_of_the_source(name):
    estimator, table = fitted(name)
    model = Model.from_json(convert(estimator, data=table).to_json())
    facts, results = model.description.conversion, model.score(table)
    predicted = estimator.predict(table)
    if model.program.output_for("probability"):
        shares = np.column_stack([results[n] for n in results if n.startswith("probability_")])
        assert np.abs(shares - estimator.predict_proba(table)).max() <= facts.bound < 1e-4
        assert results["prediction"].tolist() == predicted.tolist()
    else:
        size = predicted if facts.relative else 1
        assert (np.abs(results["prediction"] - predicted) <= facts.bound * size).all()
        assert facts.bound < 1e-4 * np.abs(predicted).max()
    assert model.description.tables
