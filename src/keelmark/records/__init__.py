"""Experience records."""
