"""What users hold: a Fit, and a Selection. Their methods delegate to the layers below."""
