"""A plan as the paths that people are told of, and as the digest that identifies it."""

import json

from keelmark.checkpoints.history.renames import mark_renames
from keelmark.checkpoints.history.texts import Texts
from keelmark.checkpoints.model import FILES, PathChange
from keelmark.checkpoints.rewind.plan import Plan
from keelmark.checkpoints.state import compare
from keelmark.checkpoints.state.state import PRIVATE
from keelmark.core import hashing
from keelmark.core.fs import paths
from keelmark.core.transaction.changes import is_folder

ROOT = "."


def path_changes(plan: Plan) -> tuple[PathChange, ...]:
    """In order, and with the halves of each rename marked."""
    found = [each for part in plan.parts for each in part.changes]
    for path, old, new in compare.worth_naming(plan.changes):
        status = "added" if not old else "modified" if new else "deleted"
        part = plan.part_of.get(path, PRIVATE if path in plan.private else FILES)
        kind = version.kind if (version := new or old) else None
        found.append(PathChange(path or ROOT, status, kind, None, old, new, part))
    return mark_renames(Texts(plan.disk.store, plan.merged), sorted(found, key=lambda each: each.path))


def new_folders_of(plan: Plan) -> frozenset[str]:
    made = {path for path, old, new in plan.changes if old is None and is_folder(new)}
    return frozenset(path for path in made if paths.split(path)[0] not in made)


def digest_of(plan: Plan) -> str:
    others = [(each.path, each.old, each.new) for part in plan.parts for each in part.changes]
    conflicts = sorted({each.path for each in plan.overlaps})
    facts = [plan.changes, conflicts, *others, *plan.summary]
    return hashing.sha256(json.dumps(facts, check_circular=False).encode())
