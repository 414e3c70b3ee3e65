"""Settings of fleet."""

SETTINGS = ()
