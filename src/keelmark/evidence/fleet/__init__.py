"""Fleets. There is no server: machines write to an object store, and a query engine reads it.

`rows` is the stored format, and `stores` the folder or bucket that holds it. On each machine, `push`
sends the sweeps not yet sent. For a reader, `cache` mirrors the store in a DuckDB file, `views` puts
tables over that, and `report` asks them questions. The daemon imports this file, so it loads nothing.
"""


def push_if_configured() -> None:
    """Send the new sweeps to the user's `fleet_url`, if there is one. A failure is a `KeelmarkError`."""
    from keelmark.core.settings import Settings
    from keelmark.core.settings.fleet import FLEET_URL

    if url := Settings().get(FLEET_URL):
        from keelmark.evidence.fleet.push import push_fleet

        push_fleet(url)
