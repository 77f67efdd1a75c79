"""The oddsmith command."""
