"""Image sets and image files. Start at `image_reader.py`."""
