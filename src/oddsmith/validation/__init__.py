"""Metrics, cross-validation and the bootstrap."""
