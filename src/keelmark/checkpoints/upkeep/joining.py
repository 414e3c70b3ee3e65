"""Put one store's history into another's. Every checkpoint keeps its id and its place in time."""

import os
import shutil
from itertools import count

from keelmark.checkpoints.parts import Parts
from keelmark.checkpoints.state.policy import MOST_TOUCHED
from keelmark.checkpoints.store.notes import NamedPaths, RaisedLimits, Verdicts
from keelmark.checkpoints.store.store import Store
from keelmark.core.errors import KeelmarkError
from keelmark.core.fs import durable


def join(source: Store, target: Store) -> None:
    """Both must be locked. `source` is only read, and after a crash this can simply be done again."""
    source.flush()
    target.flush()
    target.upgrade()
    theirs, ours = source.refs.all(), dict(target.refs.all())
    if any(ours.get(ref.order, ref.id) != ref.id for ref in theirs):
        message = f"{source.root} and {target.root} have different checkpoints of the same instant"
        raise KeelmarkError("TARGET_EXISTS", message, "Keep one history: keelmark workspaces remove PATH")
    for name in ("store.git/objects", *(part.NAME for part in Parts(source))):
        _share_files(source.own_file(name), target.own_file(name))
    with durable.opened_folder(target.folder) as fd:
        durable.flush_file_system(fd, target.folder)
    _join_notes(source, target)
    target.refs.add_pieces(source.refs.pieces() | target.refs.pieces())
    target.refs.add(theirs)
    for name, checkpoint in source.refs.pins().items():  # one whose name is taken gets a number
        pins, names = target.refs.pins(), (name if number == 1 else f"{name}-{number}" for number in count(1))
        target.refs.pin(next(each for each in names if pins.get(each, checkpoint) == checkpoint), checkpoint)


def _share_files(source: str, target: str) -> None:
    """The files are named for their contents, so one that is there already is the same."""
    for folder, subfolders, names in os.walk(source, onerror=_unless_absent):
        there = os.path.join(target, os.path.relpath(folder, source))
        durable.make_folders(os.path.normpath(there))
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        # Git sees a pack once its index is there.
        for name in sorted([*names, *links], key=lambda name: name.endswith(".idx")):
            old, new = os.path.join(folder, name), os.path.join(there, name)
            if not os.path.lexists(new) and not durable.link(old, new):
                shutil.copy2(
                    old, spare := os.path.join(there, durable.temporary_name()), follow_symlinks=False
                )
                durable.rename(spare, new)


def _unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _join_notes(source: Store, target: Store) -> None:
    """What either was told to forget stays out, and the higher of two limits holds."""
    old, new = source.notes.read(NamedPaths), target.notes.read(NamedPaths)
    forgotten = tuple(dict.fromkeys((*old.forgotten, *new.forgotten)))
    touched = tuple(dict.fromkeys((*old.touched, *new.touched)))[-MOST_TOUCHED:]
    target.notes.write(NamedPaths(forgotten, touched))
    limits = [
        *source.notes.read(RaisedLimits).limits.items(),
        *target.notes.read(RaisedLimits).limits.items(),
    ]
    target.notes.write(RaisedLimits(dict(sorted(limits, key=lambda each: each[1].value))))
    target.notes.write(Verdicts(source.notes.read(Verdicts).steps | target.notes.read(Verdicts).steps))
