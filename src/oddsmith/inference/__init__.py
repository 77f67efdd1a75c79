"""Covariance, intervals, tests, marginal effects and diagnostics."""
