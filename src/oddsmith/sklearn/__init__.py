"""Estimators for scikit-learn's pipelines and searches. They need the sklearn extra."""

from oddsmith.sklearn.linear import LinearRegression
from oddsmith.sklearn.logistic import LogisticRegression
from oddsmith.sklearn.logistic_cv import LogisticRegressionCV
from oddsmith.sklearn.selector import BestSubsetSelector

__all__ = ["BestSubsetSelector", "LinearRegression", "LogisticRegression", "LogisticRegressionCV"]
