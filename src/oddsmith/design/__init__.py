"""From formula text and columns to terms, a schema and blocks."""
