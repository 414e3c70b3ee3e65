"""Settings of sweeps."""

SETTINGS = ()
