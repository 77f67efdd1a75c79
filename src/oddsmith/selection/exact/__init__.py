"""The search that proves its answer: branch and bound, and what serves it."""
