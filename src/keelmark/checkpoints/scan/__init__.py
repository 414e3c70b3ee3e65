"""Turn the files on disk into trees of the store, reading only what has changed."""
