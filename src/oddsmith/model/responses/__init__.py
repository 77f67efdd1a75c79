"""One file for each kind of outcome. `kinds.py` says which a model has."""
