"""Logistic and linear regression that also chooses the model."""
