"""Sweeps: what the user's agents can do, what changed, and where keelmark could not look.

A sweep goes through four steps, and `run` takes it through them:

1. `discovery` turns the places that `keelmark.agents` names into candidates, and notes every gap.
2. `reading` hashes each of their files once, and shows those not seen before to the `rules`.
3. `judging` makes an item of each candidate: a hash, capabilities, findings and a verdict.
4. `history` records the sweep, and `alerts` tells the user what is new to them.

Nothing found is ever run, and nothing uses the network. This file imports nothing, because the agent
hook loads `watch`.
"""
