"""Plots. Each function here lays out numbers that were computed below, and returns a `Plot`."""
