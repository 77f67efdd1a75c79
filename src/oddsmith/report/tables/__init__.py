"""Results as tables: by name, as JSON, and as files."""
