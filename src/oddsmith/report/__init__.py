"""Text, plots and HTML. These render tables and compute nothing."""
