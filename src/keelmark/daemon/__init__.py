"""The per-user daemon behind the agent hook.

`client` is all that a hook loads. `supervisor` listens and routes; one `worker` for each workspace holds
its scan and its watches; `sentry` runs the sweeps. Each is one process with one thread, so none delays
another and any may fork. `alone` does a worker's job for one hook when there is no daemon.
"""
