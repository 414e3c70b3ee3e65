"""The editor of commented JSON, with another library as the judge of what a text means."""

import json

import pyjson5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keelmark.agents.install import jsonc
from keelmark.core.gaps import Unreadable

FILLERS = st.sampled_from(
    ["", " ", "\n", "\n\t", "\r\n  ", " // note, ]\n", '/* note " */', "\n/* note\n*/ "]
)
WORDS = st.sampled_from(['"a"', '"http://b/*"', '"é\\""', '"]"'])


@st.composite
def containers(draw, depth=2):
    is_object = draw(st.booleans())
    items = []
    for number in range(draw(st.integers(0, 3))):
        value = draw(WORDS | st.just("-1.5") | containers(depth - 1) if depth else WORDS)
        key = f'"k{number}"{draw(FILLERS)}:' if is_object else ""
        items.append(f"{draw(FILLERS)}{key}{value}{draw(FILLERS)}")
    inside = ",".join(items) + ("," if items and draw(st.booleans()) else "") + draw(FILLERS)
    return f"{{{inside}}}" if is_object else f"[{inside}]"


@settings(max_examples=300)
@given(containers())
def test_append_adds_one_item_and_remove_takes_it_away(text):
    value, top = pyjson5.decode(text), jsonc.parse(text)
    assert top.value == value
    is_object = isinstance(value, dict)

    longer = jsonc.append(text, top, {"x": [1]}, "new" if is_object else None)
    assert pyjson5.decode(longer) == ({**value, "new": {"x": [1]}} if is_object else [*value, {"x": [1]}])

    top = jsonc.parse(longer)
    again = jsonc.remove(longer, top, top.children[-1])
    assert pyjson5.decode(again) == value
    assert again.count("note") == longer.count("note") == text.count("note")


@settings(max_examples=200)
@given(containers())
def test_any_item_can_be_removed(text):
    top = jsonc.parse(text)
    for index, child in enumerate(top.children):
        expected = pyjson5.decode(text)
        del expected[child.key or index]
        shorter = jsonc.remove(text, top, child)
        assert pyjson5.decode(shorter) == expected
        assert shorter.count("note") == text.count("note") - text[child.lead : child.end].count("note")


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
@pytest.mark.parametrize("inner", [{}, {"b": 1}])
def test_new_items_are_laid_out_like_the_old(indent, inner):
    text = json.dumps({"a": inner}, indent=indent)
    longer = jsonc.append(text, jsonc.parse(text).get("a"), [{"d": 2}], "c")
    assert longer == json.dumps({"a": {**inner, "c": [{"d": 2}]}}, indent=indent)


@pytest.mark.parametrize(
    "text",
    ["{", '{"a" 1}', "{a: 1}", "{1: 1}", "[1 2]", "[,]", "{} {}", "{/* }", '["\n"]', "[" * 5000],
    ids=lambda text: text[:9],
)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(Unreadable) as refusal:
        jsonc.parse(text)
    assert refusal.value.reason == "parse_error"
