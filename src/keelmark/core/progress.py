"""How the library reports long work. Only a surface decides whether and how to show it."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called often, with what is being done, how many units are done, and the total if it is known."""


def silent(activity: str, done: int, total: int | None) -> None:
    """The progress callback that shows nothing."""
