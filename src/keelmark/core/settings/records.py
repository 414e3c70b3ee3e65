"""Settings of records."""

SETTINGS = ()
