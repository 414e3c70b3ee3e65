"""Plan how to take back what steps did to the workspace's repositories, and carry that out.

A redo reverses a rewind, but does not damage an object or expire a reflog a second time.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from keelmark.checkpoints.model import Lost
from keelmark.checkpoints.parts.git import changes, checkouts, in_place, queries, rebuild
from keelmark.checkpoints.parts.git.draft import UNCERTAIN, Draft, Step
from keelmark.checkpoints.parts.git.editing import Edits, changed_meanwhile, require_refs_as_saved
from keelmark.checkpoints.parts.git.only_copies import OnlyCopies
from keelmark.checkpoints.parts.git.pool import Copier, Pool
from keelmark.checkpoints.parts.git.pushes import remote_tips
from keelmark.checkpoints.parts.git.saved import HEAD, MISSING_OBJECTS, Pair, Pointer, Repository, Saved
from keelmark.checkpoints.parts.git.summary import label_of, losses, short, tips_of
from keelmark.checkpoints.parts.ignored.plan import CHANGED_SINCE
from keelmark.checkpoints.parts.interface import NOT_SAVED, ONLY_COPY, OUTSIDE_ROOT, PartPlan, Reversal, Wish
from keelmark.checkpoints.store.store import Store
from keelmark.core.errors import os_errors_as
from keelmark.core.formats.wording import first_few
from keelmark.core.fs import durable, paths

MADE_SINCE = "made_since"


@dataclass
class GitPlan(PartPlan):
    """The changes to repositories, by the absolute paths of their git folders and pointers."""

    pool: Pool = field(kw_only=True)
    edits: list[Edits] = field(default_factory=list)
    displaced: dict[str, Repository] = field(default_factory=dict)
    """The repositories that are removed or replaced, as the safety checkpoint has them."""
    rebuilt: dict[str, Repository | None] = field(default_factory=dict)
    pointers: dict[str, Pointer | None] = field(default_factory=dict)

    def clear(self) -> None:
        with os_errors_as("change git's state"):
            for edits in self.edits:
                if edits.git_dir not in self.rebuilt:
                    edits.clear()
            for git_dir in self.displaced:
                self._require_saved(git_dir)
            for place in (place for place, pointer in self.pointers.items() if pointer is None):
                durable.unlink(place)
            for git_dir in sorted(self.rebuilt, reverse=True):
                if self.rebuilt[git_dir] is None:
                    rebuild.remove(git_dir)

    def apply(self) -> None:
        with os_errors_as("change git's state"):
            for git_dir, saved in sorted(self.rebuilt.items()):
                if saved is not None:
                    self._require_saved(git_dir)
                    rebuild.make(git_dir, saved, self.pool)
            for place, pointer in self.pointers.items():
                if pointer is not None:
                    rebuild.write_pointer(place, pointer)
            for edits in self.edits:
                edits.apply()

    def _require_saved(self, git_dir: str) -> None:
        """Nothing is removed that the safety checkpoint lacks."""
        if now := self.displaced.get(git_dir):
            require_refs_as_saved(git_dir, now, list(queries.refs(f"{git_dir}/{now.record.own}").values))
            copier = Copier()
            for path in now.object_files():
                if not self.pool.has(path) and os.path.exists(f"{git_dir}/{path}"):
                    copier.share(f"{git_dir}/{path}", f"{self.pool.folder}/{path}")
            copier.flush()
        elif os.path.lexists(f"{git_dir}/{HEAD}"):
            raise changed_meanwhile(git_dir)


@dataclass(frozen=True)
class _Sides:
    """The git part on either side of one reversal."""

    after: Saved
    before: Saved
    is_uncertain: bool

    @classmethod
    def of(cls, store: Store, reversal: Reversal) -> "_Sides":
        after, before = Saved(store.objects, reversal.after), Saved(store.objects, reversal.before)
        return cls(after, before, bool(reversal.step and reversal.step.uncertain))

    def could_see(self, key: str) -> bool:
        return self.after.could_see(key) and self.before.could_see(key)


class Planner:
    """Makes the plan for one wish."""

    def __init__(self, store: Store, pool: Pool, wish: Wish) -> None:
        self._root, self._wish = store.root, wish
        self._now = Saved(store.objects, wish.now)
        self._sides = [_Sides.of(store, reversal) for reversal in wish.reversals]
        self._is_restore = any(reversal.step is None for reversal in wish.reversals)
        self._plan, self._unsaved = GitPlan(pool=pool), cache(wish.unsaved)

    def plan(self) -> GitPlan:
        states = [saved for each in self._sides for saved in (each.after, each.before)]
        pointers = {path: each.key for saved in states for path, each in saved.layout.pointers.items()}
        pointers = {path: key for path, key in pointers.items() if path in self._wish.selection}
        for key in sorted({key for saved in states for key in saved.repositories}):
            is_chosen = key in self._wish.selection or key in pointers.values()
            if is_chosen and (pairs := self._pairs(key)):
                if self._wish.confined and os.path.isabs(key):
                    self._leave_outside(key, pairs)
                else:
                    self._repository(key, pairs)
        self._pointers(set(pointers))
        return self._plan

    def _place(self, key: str) -> str:
        return os.path.join(self._root, key)

    def _pairs(self, key: str) -> list[Pair]:
        pairs = []
        for each in self._sides:
            after, before = each.after.repositories.get(key), each.before.repositories.get(key)
            if (after and after.tree) == (before and before.tree):
                continue
            if each.could_see(key):
                pairs.append(Pair(after, before, each.is_uncertain))
            elif before and not after and each.after.could_see(key):
                self._plan.lost += losses(key, before)
            elif before and (self._is_restore or each.before.could_see(key)):
                self._leave(key, "unreadable", f"{key} could not be read, so it is left as it is")
        return pairs

    def _leave(self, key: str, reason: str, why: str) -> None:
        self._plan.kept[key] = reason
        self._plan.warnings.append(why)

    def _leave_outside(self, key: str, pairs: list[Pair]) -> None:
        """Name the repository, if a command that may reach it would have anything to do there."""
        plan, self._plan = self._plan, GitPlan(pool=self._plan.pool)
        self._repository(key, pairs)
        if self._plan.summary or self._plan.conflicts:
            plan.kept[key] = OUTSIDE_ROOT
        self._plan = plan

    def _repository(self, key: str, pairs: list[Pair]) -> None:
        now = self._now.repositories.get(key)
        if not self._now.could_see(key):
            self._leave(key, "unreadable", f"{key} cannot be read now, so it is left as it is")
        elif destroying := [at for at, each in enumerate(pairs) if self._needs_rebuilding(each)]:
            self._rebuild(key, now, pairs[: destroying[-1] + 1], pairs[destroying[-1] + 1 :])
        elif now and _works(now):
            self._in_place(key, now, pairs)
        elif not all(_is_same(each.after, each.before) or _is_damaged(each.before) for each in pairs):
            self._leave(key, CHANGED_SINCE, f"{key} has been deleted or damaged since; take that back first")

    def _needs_rebuilding(self, pair: Pair) -> bool:
        after, before, _ = pair
        if after is None or before is None or _is_damaged(after) != _is_damaged(before):
            return True
        return not self._is_restore and changes.is_replaced(after, before)

    def _in_place(self, key: str, now: Repository, pairs: Sequence[Pair]) -> None:
        steps = [Step(a, b, u) for a, b, u in pairs if a and b and _works(a) and _works(b)]
        if not steps:
            return
        if unknown := [path for each in steps for path in changes.unknown_files(each.after, each.before)]:
            self._leave(key, "unreadable", f"{key}/{unknown[0]} was not saved, so {key} is left as it is")
            return
        label, is_exact = label_of(key, self._now), self._wish.exact
        self._edit(key, now, steps, label, in_place.plan_repository)
        for folder in sorted(now.record.other_heads):
            theirs = [
                Step(checkouts.seen_from(after, folder), checkouts.seen_from(before, folder), is_uncertain)
                for after, before, is_uncertain in steps
                if folder in checkouts.visited(after, before, is_exact=is_exact)
            ]
            if theirs:
                view, name = checkouts.seen_from(now, folder), f"{label}{checkouts.name_of(folder)}: "
                self._edit(key, view, theirs, name, in_place.plan_other_work_tree)

    def _edit(
        self, key: str, now: Repository, steps: Sequence[Step], label: str, fill: Callable[[Draft], None]
    ) -> None:
        plan, git_dir = self._plan, self._place(key)
        edits = Edits(git_dir, now, plan.pool, [each.before for each in steps])
        with ExitStack() as stack:
            is_coming = git_dir in plan.rebuilt
            asked = stack.enter_context(queries.stand_in(now)) if is_coming else f"{git_dir}/{now.record.own}"
            graph = queries.Graph(asked, plan.pool.folder)
            draft = Draft(key, edits, steps, graph, self._copies(key, now, graph), exact=self._wish.exact)
            fill(draft)
        told = draft.told
        plan.summary += [label + line for line in told.summary]
        plan.warnings += [label + line for line in told.warnings]
        plan.kept |= told.kept
        plan.conflicts += told.conflicts
        plan.lost += told.lost
        plan.edits += [edits] if told.summary else []

    def _copies(self, key: str, now: Repository, graph: queries.Graph) -> OnlyCopies:
        pointers = (path for path, each in self._now.layout.pointers.items() if each.key == key)
        top = os.path.dirname(self._place(next(pointers, key)))
        top = checkouts.top_of(self._place(key), now) if now.record.own else top
        return OnlyCopies(graph, self._root, top, self._unsaved)

    def _rebuild(self, key: str, now: Repository | None, pairs: list[Pair], earlier: list[Pair]) -> None:
        """The oldest of `pairs` destroyed or made the repository. The `earlier` steps go back in the new one.

        It is made anew only as far back as nobody else's work lies between the steps.
        """
        plan, git_dir = self._plan, self._place(key)
        breaks = (at for at, (a, b) in enumerate(pairwise(pairs), 1) if not _is_same(a.before, b.after))
        whole = pairs[: next(breaks, None)]
        wanted, is_unbroken = whole[-1].before, len(whole) == len(pairs)
        is_done = _is_same(now, wanted) and (not now or not wanted or changes.continues(now, wanted))
        is_free = now is None or (_is_same(now, whole[0].after) and any(map(self._needs_rebuilding, whole)))
        if now and not (is_done or (is_free and is_unbroken)):
            can_mend = _lacks_only_objects(now, pairs)
            if can_mend or _is_back(now, pairs[-1]):
                self._in_place(key, now, [*pairs, *earlier] if can_mend else earlier)
                return
        if not (is_unbroken and (is_done or is_free)):
            plan.conflicts.append(key)
            plan.warnings.append(f"{key} has been worked in since, and that work would be lost")
            earlier = []
        if is_done and not rebuild.is_unfinished(git_dir):
            if now:
                self._in_place(key, now, earlier)
        elif is_free and self._may_replace(key, now, whole):
            self._make_or_remove(key, now, wanted)
            if wanted:
                self._in_place(key, wanted, earlier)

    def _may_replace(self, key: str, now: Repository | None, pairs: Sequence[Pair]) -> bool:
        is_removal = pairs[-1].before is None
        if now and (now.record.unsaved or now.record.left_to_remotes):
            self._leave(key, NOT_SAVED, f"{key} stays, since not all of it could be saved")
        elif is_removal and any(each.is_uncertain for each in pairs):
            self._leave(key, UNCERTAIN, f"{key} stays, since it may be your own")
        elif is_removal and (self._is_restore or os.path.isabs(key)):
            self._leave(key, MADE_SINCE, f"{key} stays, since it may be your own")
        elif now and is_removal and not self._wish.exact and (files := self._only_copies_in(key, now)):
            self._leave(key, ONLY_COPY, f"{key} stays: it has the only copy of {first_few(files, 3)}")
        else:
            return True
        return False

    def _only_copies_in(self, key: str, now: Repository) -> list[str]:
        graph = queries.Graph(self._place(key), self._plan.pool.folder)
        return self._copies(key, now, graph).in_commits(tips_of(now.record), remote_tips(now.record).values())

    def _make_or_remove(self, key: str, now: Repository | None, wanted: Repository | None) -> None:
        plan = self._plan
        plan.rebuilt[self._place(key)] = wanted
        plan.displaced |= {self._place(key): now} if now else {}
        if wanted is None:
            plan.summary.append(f"remove {key}")
            plan.frees.add(key)
            return
        head = short(wanted.record.refs.get(HEAD, ""))
        plan.summary.append(f"bring back {key}" + (f", on {head}" if head else ""))
        plan.lost += losses(key, wanted)
        if not all(map(plan.pool.has, wanted.object_files())):
            plan.lost.append(Lost(f"{key}/objects", "some are missing from the store"))

    def _pointers(self, chosen: set[str]) -> None:
        plan = self._plan
        sides = [
            [
                {
                    path: each
                    for path, each in saved.layout.pointers.items()
                    if path in chosen and side.could_see(path)
                }
                for saved in (side.after, side.before)
            ]
            for side in self._sides
        ]
        now = self._now.layout.pointers
        for path, pointer in changes.take_back(now, [(after, before) for after, before in sides])[0].items():
            place = self._place(path)
            is_taken = path in self._now.repositories and plan.rebuilt.get(place, True) is not None
            if pointer is None and not (self._is_restore or now[path].key in plan.kept):
                plan.summary.append(f"remove {path}")
                plan.frees.add(path)
            elif pointer is not None and not is_taken and not paths.covering(path, plan.kept):
                plan.summary.append(f"bring back {path}")
            else:
                continue
            plan.pointers[place] = pointer


def _is_damaged(repository: Repository | None) -> bool:
    return repository is not None and repository.record.damage is not None


def _works(repository: Repository) -> bool:
    """Whether git can read and change its refs."""
    return repository.record.damage in (None, MISSING_OBJECTS)


def _lacks_only_objects(now: Repository, pairs: Sequence[Pair]) -> bool:
    """Whether it is one repository throughout, and can be mended under the work done in it since."""
    found = [now, *(side for each in pairs for side in (each.after, each.before))]
    return all(each and _works(each) and each.record.identity == now.record.identity for each in found)


def _is_back(now: Repository, pair: Pair) -> bool:
    """Whether an earlier try, or the user, has put back the repository that a step destroyed."""
    left, wanted, _ = pair
    if wanted is None or _is_damaged(now) or (left and left.record.identity == now.record.identity):
        return False
    return not changes.is_replaced(now, wanted) and changes.continues(now, wanted)


def _is_same(one: Repository | None, other: Repository | None) -> bool:
    """Whether nobody has worked in a repository, through any work tree, between these two states of it."""
    if one is None or other is None:
        return one is other
    return _is_damaged(one) == _is_damaged(other) and _work(one) == _work(other)


def _work(repository: Repository) -> object:
    record, files = repository.record, repository.files
    refs: dict[str, object] = {
        ref: oid for ref, oid in record.refs.items() if ref.startswith(changes.OWN_REFS)
    }
    if not _works(repository):  # git may be unable to list them
        refs |= {path: each.digest for path, each in files.items() if path.startswith(("refs/", "reftable/"))}
        refs |= {path: repository.read(path) for path in (HEAD, "packed-refs")}
    others = {folder: checkouts.work_in(repository, folder) for folder in checkouts.others(repository)}
    settings = (changes.config_of(repository), changes.setting_files(repository), record.remotes)
    return refs, record.stash, record.index_key, checkouts.operation_marks(repository), settings, others
