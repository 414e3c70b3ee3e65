"""What differs between two states. Folders with the same id are never opened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from keelmark.checkpoints.left_out import Reason
from keelmark.checkpoints.model import FILES, Counts, PathChange
from keelmark.checkpoints.state.state import PRIVATE, Coverage, State
from keelmark.checkpoints.store import trees
from keelmark.checkpoints.store.objects import ObjectStore
from keelmark.core.fs import paths
from keelmark.core.transaction.changes import Kind, Version, is_folder


class Selection:
    """Chosen paths, each with all under it. None chosen means everything, and `without` is left out."""

    def __init__(self, chosen: Sequence[str] = (), without: Sequence[str] = ()) -> None:
        self.without = frozenset(without)
        self.chosen = frozenset(chosen or [""])
        self.is_everything = "" in self.chosen and not self.without
        self._above = {parent for path in self.chosen for parent in paths.parents(path)}
        self._is_chosen = paths.Covering(self.chosen)

    def __contains__(self, path: str) -> bool:
        return self.is_everything or (self._is_chosen(path) is not None and not self.leaves_out(path))

    def leaves_out(self, path: str) -> bool:
        return bool(self.without) and paths.covering(path, self.without) is not None

    def touches(self, path: str) -> bool:
        """Whether `path` is chosen, or leads to something that is."""
        return path in self._above or path in self


EVERYTHING = Selection()


class Difference(NamedTuple):
    """One path in two states. A folder's digest is blank: what differs in it has differences of its own."""

    path: str
    old: Version | None
    new: Version | None


class _Compared(NamedTuple):
    """A finished comparison. Reading the folders also taught the store which files are `in_pieces`."""

    found: list[Difference]
    in_pieces: dict[str, str]


_Comparisons = dict[tuple[str | None, str | None], _Compared]

_MOST_REMEMBERED = 6
_remembered: dict[ObjectStore, _Comparisons] = {}


def bare(version: Version | None) -> Version | None:
    return Version(Kind.FOLDER, version.mode) if version and version.kind is Kind.FOLDER else version


def differences(
    objects: ObjectStore, old: State | None, new: State | None, selection: Selection = EVERYTHING
) -> Iterator[Difference]:
    """Every path that differs, each folder before what it holds, with those that lead to the selection."""
    return tree_differences(objects, old.files if old else None, new.files if new else None, selection)


def tree_differences(
    objects: ObjectStore, old: str | None, new: str | None, selection: Selection = EVERYTHING
) -> Iterator[Difference]:
    known = _remembered.get(objects, {})
    if same := known.get((old, new)):
        found = iter(same.found)
    elif same := known.get((new, old)):
        found = (Difference(path, before, after) for path, after, before in same.found)
    elif objects in _remembered and selection.is_everything and old != new:
        return _walk_and_remember(objects, old, new, known)
    else:
        return _walk_differences(objects, old, new, selection)
    objects.in_pieces.update(same.in_pieces | objects.in_pieces)
    return found if selection.is_everything else (each for each in found if selection.touches(each.path))


@contextmanager
def remembering(objects: ObjectStore) -> Iterator[None]:
    """Compare each two trees only once in the block. A step asks several times, and a rewind both ways."""
    _remembered[objects] = {}
    try:
        yield
    finally:
        _remembered.pop(objects, None)


def _walk_and_remember(
    objects: ObjectStore, old: str | None, new: str | None, known: _Comparisons
) -> Iterator[Difference]:
    """Lazily, so that a caller still gets all that comes before a damaged folder."""
    found = []
    for each in _walk_differences(objects, old, new, EVERYTHING):
        found.append(each)
        yield each
    known[old, new] = _Compared(found, dict(objects.in_pieces))
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]


def _walk_differences(
    objects: ObjectStore, old: str | None, new: str | None, selection: Selection
) -> Iterator[Difference]:
    waiting = [("", old, new)]
    while waiting:
        folder, old_tree, new_tree = waiting.pop()
        if old_tree == new_tree:
            continue
        olds, news = trees.read_differing(objects, old_tree, new_tree)
        prefix, is_all_chosen = paths.join(folder, ""), not selection.without and folder in selection
        for name in olds.keys() | news.keys():
            path, before, after = prefix + name, olds.get(name), news.get(name)
            if before == after or not (is_all_chosen or selection.touches(path)):
                continue
            if is_folder(before) or is_folder(after):
                waiting.append((path, trees.tree_of(before), trees.tree_of(after)))
                before, after = bare(before), bare(after)
            if before != after:
                yield Difference(path, before, after)


def worth_naming(found: Sequence[Difference]) -> list[Difference]:
    """Without the folders that came or went along with something in them."""
    parents = {path.rpartition("/")[0] for path, old, new in found if old is None or new is None}
    return [each for each in found if (each.old and each.new) or each.path not in parents]


def changes(
    objects: ObjectStore, old: State | None, new: State | None, selection: Selection = EVERYTHING
) -> list[PathChange]:
    """The differences as people are told them. A path that either side left out is `unknown`."""
    before, after = Coverage(objects, old), Coverage(objects, new)
    found: dict[str, PathChange] = {}
    chosen = [each for each in differences(objects, old, new, selection) if each.path in selection]
    for change in worth_naming(chosen):
        (path, was, now), (status, reason) = change, _status(change, before, after)
        kind = (now or was or Version(Kind.FILE)).kind
        part = PRIVATE if before.is_private(path) or after.is_private(path) else FILES
        found[path] = PathChange(path, status, kind, reason, was, now, part)
    for path, reason in (before.skipped | after.skipped).items():
        is_special_in_both = before.skipped.get(path) is after.skipped.get(path) is Reason.SPECIAL
        if path not in found and selection.touches(path) and not is_special_in_both:
            found[path] = PathChange(path, "unknown", None, reason)
    return [found[path] for path in sorted(found)]


def count(objects: ObjectStore, old: State | None, new: State, others: Sequence[PathChange] = ()) -> Counts:
    """How many of the `changes`, and of the `others`, have each status. Much cheaper than listing them."""
    before, after = Coverage(objects, old), Coverage(objects, new)
    statuses = Counter(each.status for each in others)
    statuses.update(
        _status(each, before, after)[0] for each in worth_naming(list(differences(objects, old, new)))
    )
    return Counts(statuses["added"], statuses["modified"], statuses["deleted"])


def _status(change: Difference, before: Coverage, after: Coverage) -> tuple[str, Reason | None]:
    if change.old and change.new:
        return "modified", None
    reason = (after if change.old else before).reason(change.path)
    return "unknown" if reason else "deleted" if change.old else "added", reason
