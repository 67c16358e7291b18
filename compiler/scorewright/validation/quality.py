"""The quality that a model's results show."""

import numpy as np
from sklearn.metrics import roc_auc_score

from scorewright.validation.scored import Scored, TargetResults
from scorewright_runtime.description import Quality


def quality(results: Scored) -> tuple[Quality, ...]:
    """AUC, log loss and accuracy of each target. Many classes' AUC is the mean one-to-rest AUC."""
    return tuple(_quality(own, results.basis) for own in results.by_target() if len(own.rows))


def _quality(results: TargetResults, basis: str) -> Quality:
    target, _, truth, predicted, probabilities, weights = results
    present = np.unique(truth)
    ranked = present[1:] if len(target.classes) == 2 or len(present) == 1 else present
    areas = [roc_auc_score(truth == k, probabilities[:, k], sample_weight=weights) for k in ranked]
    of_truth = np.maximum(probabilities[np.arange(len(truth)), truth], np.finfo(np.float64).eps)
    return Quality(
        target.name,
        basis,
        float(np.mean(areas)) if areas else None,
        float(np.average(-np.log(of_truth), weights=weights)),
        float(np.average(truth == predicted, weights=weights)),
    )
