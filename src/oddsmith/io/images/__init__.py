"""Image sets and image files. Start at `reading.py`."""
