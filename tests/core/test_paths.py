"""Relative paths."""

from hypothesis import given
from hypothesis import strategies as st

from keelmark.core.fs import paths

PATHS = st.lists(st.sampled_from(["a", "b", "ab"]), max_size=4).map("/".join)


@given(st.sets(PATHS, max_size=4), st.lists(PATHS))
def test_remembering_the_last_folder_changes_no_answer(folders, asked):
    covering = paths.Covering(folders)
    assert [covering(path) for path in asked] == [paths.covering(path, folders) for path in asked]
