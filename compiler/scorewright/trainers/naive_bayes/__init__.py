"""Naive Bayes as a linear score."""

from scorewright.trainers.naive_bayes.estimator import NaiveBayesScore

__all__ = ["NaiveBayesScore"]
