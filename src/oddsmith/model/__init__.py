"""What was asked, what was estimated, and the step from one to the other."""
