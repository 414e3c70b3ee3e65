"""The store: a bare git repository that keelmark writes itself. docs/store-format.md describes it."""
