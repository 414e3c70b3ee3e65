"""The journalled multi-file commit: change many paths under one root, all or none, through a crash.

1. Write the plan to a journal in the state folder.
2. Stage each new file under a spare name near its target, flush them all, and mark the journal `staged`.
3. Check each target once more and swap it by rename. What it displaces stays under a spare name.
4. Check that nothing displaced was written to meanwhile, flush the folders, and mark the journal
   `committed`. **That mark is the commit point.**
5. Write the caller's receipt, then remove the spare names and the journal.

Before the commit point, recovery renames everything back; after it, recovery finishes step 5. Both
go by what they find on disk, so they can be interrupted and run again. The caller holds
`lock_folder(root)` throughout. Only bytes and modes are carried over: not owners, times or attributes.
"""

from keelmark.core.commit.changes import Change, Kind, Receipt, Version, read_version
from keelmark.core.commit.transaction import Recovery, commit, interrupted, recover

__all__ = [
    "Change",
    "Kind",
    "Receipt",
    "Recovery",
    "Version",
    "commit",
    "interrupted",
    "read_version",
    "recover",
]
