"""The change to one path, and its text as a unified diff."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from keelmark.core.diff.hunks import Hunk
from keelmark.core.formats.escaping import git_quoted
from keelmark.core.formats.json_output import INTERNAL

NOT_TEXT = "binary, or too large to compare by line"
PRIVATE = "contents are private"

# Git passes over a note, and would make an empty file or skip this one. It refuses a hunk with no lines.
_DOES_NOT_APPLY = "@@ -0,0 +0,0 @@ not shown, so this diff does not apply"


@dataclass(frozen=True)
class Patch:
    """The change to one path. Where it can have no hunks, `note` says why.

    `status` is `added`, `modified`, `deleted`, `renamed` or `unknown`. `lines` are the text of `hunks`.
    `added` and `removed` count the whole change, also when the hunks have been cut short. In a unified
    diff, `note_line` takes the place of the note.
    """

    path: str
    status: str
    added: int = 0
    removed: int = 0
    old_mode: str | None = None
    new_mode: str | None = None
    note: str | None = None
    lines: tuple[str, ...] = field(init=False)
    hunks: tuple[Hunk, ...] = field(default=(), repr=False, metadata=INTERNAL)
    renamed_from: str | None = field(default=None, repr=False, metadata=INTERNAL)
    note_line: str | None = field(default=None, repr=False, metadata=INTERNAL)

    def __post_init__(self) -> None:
        lines = tuple(line for hunk in self.hunks for line in (hunk.header, *hunk.lines))
        object.__setattr__(self, "lines", lines)

    @property
    def changes_mode(self) -> bool:
        return self.status in ("modified", "renamed") and self.old_mode != self.new_mode

    def unified(self, *, tab_after_names: bool = False) -> Iterator[str]:
        """The lines of a diff in git's form. With `tab_after_names`, a tab ends a name that has a space."""
        old, new = git_quoted(f"a/{self.renamed_from or self.path}"), git_quoted(f"b/{self.path}")
        yield f"diff --git {old} {new}"
        if self.status == "added":
            old = "/dev/null"
            yield f"new file mode {self.new_mode}"
        elif self.status == "deleted":
            new = "/dev/null"
            yield f"deleted file mode {self.old_mode}"
        elif self.changes_mode:
            yield from (f"old mode {self.old_mode}", f"new mode {self.new_mode}")
        if self.renamed_from:
            yield from () if self.lines or self.note else ["similarity index 100%"]
            yield from (f"rename from {git_quoted(self.renamed_from)}", f"rename to {git_quoted(self.path)}")
        if self.note:
            yield from (self.note_line or f"({self.note})", _DOES_NOT_APPLY)
        if self.lines:
            for sign, name in (("---", old), ("+++", new)):
                yield f"{sign} {name}\t" if tab_after_names and " " in name else f"{sign} {name}"
            yield from self.lines
