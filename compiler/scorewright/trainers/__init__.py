"""The methods. A trainer's only product is a model; it knows no output format."""

# The methods by the names that the command line and model files use. Classes are named and not
# imported, so that the command line starts without any numeric library.
ESTIMATOR_NAMES = {
    "apm": "scorewright.trainers.apm:AdjustedProbability",
    "naive-bayes": "scorewright.trainers.naive_bayes:NaiveBayesScore",
    "resampling": "scorewright.trainers.resampling:ProbabilityResampling",
    "cascade": "scorewright.trainers.cascade:CascadeBoosting",
    "sequence": "scorewright.trainers.sequence:AdaBoostSeq",
}

REGRESSION = "additive"  # the one method for amounts, which a loss chooses
LOSSES = ("squared", "poisson", "gamma", "tweedie", "fraction")
