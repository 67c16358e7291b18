"""Every variant of the cascade in real engines, bit for bit, on rows that fire every rule."""

import numpy as np
import pytest

from scorewright import (
    AdjustedProbability,
    CascadeBoosting,
    ProbabilityResampling,
    to_onnx,
    to_pmml,
)
from scorewright.verifier import verify_files
from scorewright.verifier.engines import ENGINES
from tests.support import load_data_set, require

CASES = {
    "errors": (
        "breast_cancer_wisconsin",
        {"criterion": "errors", "observe": "reserved", "exclusion": 0.9},
    ),
    "intersecting": ("car", {"segments": "intersecting"}),
    "intersecting-all": ("crx", {"segments": "intersecting-all", "positive": "+"}),
    "cutoff": ("german_credit", {"cutoff": 0.2, "positive": "bad"}),
    "one rule": ("crx", {"penalty": 1e6}),
    "naive Bayes segments": ("car", {"segment_model": "naive-bayes"}),
    "APM segments": ("crx", {"segment_model": AdjustedProbability(pairs=1, cv=2)}),
    "naive Bayes box": ("hmeq", {"black_box": "naive-bayes", "max_stages": 3}),
    "re-sampling box": (
        "tic_tac_toe",
        {"black_box": ProbabilityResampling(bags=1), "max_stages": 2},
    ),
    "cascade box": ("car", {"black_box": "cascade", "max_stages": 2, "length": "observed"}),
}


@pytest.mark.parametrize(("name", "settings"), CASES.values(), ids=CASES)
def test_engines_give_the_same_bits(name, settings, tmp_path):
    engines = [e for e in ENGINES.values() if e.name == "onnxruntime" or e.suffix == ".pmml"]
    for engine in engines:
        require(engine.why_unavailable() is None, engine.why_unavailable())
    data = load_data_set(name)
    cascade = CascadeBoosting(**settings).fit(data.features, data.outcome)
    onnx, tree, rule_set = files = [tmp_path / f for f in ("m.onnx", "tree.pmml", "rules.pmml")]
    onnx.write_bytes(to_onnx(cascade).SerializeToString())
    tree.write_text(to_pmml(cascade), encoding="utf-8")
    rule_set.write_text(to_pmml(cascade, form="ruleset"), encoding="utf-8")
    assert "<TreeModel" in tree.read_text(encoding="utf-8")
    assert "<RuleSetModel" in rule_set.read_text(encoding="utf-8")

    verification = verify_files(cascade.model_, files, data.features, sample=50, engines=engines)
    results = [engine for file in verification.files for engine in file.engines]
    assert [(r.status, r.outputs_left_out) for r in results] == [("agreed", ())] * 5, results
    rules = verification.files[0].coverage.rules
    assert rules.reached == rules.total >= len(cascade.rules_.rows)
    fired = cascade.model_.score(data.features)["rule"]
    assert np.unique(fired).tolist() == [row[0] for row in cascade.rules_.rows]
