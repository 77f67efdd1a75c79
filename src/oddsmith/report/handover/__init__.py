"""A model written out, for use without this library."""
