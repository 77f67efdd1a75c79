"""Tables, image files and model files."""
