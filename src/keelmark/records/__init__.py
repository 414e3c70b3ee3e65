"""Experience records: one user's scores, page and words at one moment, as Markdown in the team's repository.

`capture` drives the steps, and each step has a module: `wallets`, `score_sources`, `screenshots`,
`uploads`, `canvas`, `render`, `validation`, `timeline` (ids and the commit) and `events`. A step whose
dependency is down raises, and `capture` turns that into a warning which the record itself carries.
`consumer` turns events into captures. `browse` only reads, and loads none of the capturing steps.
"""
