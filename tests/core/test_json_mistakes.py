import pytest


@pytest.mark.parametrize("command", [("bundle", "inspect"), ("inventory", "--args-file")])
@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (" \n", "; it is empty"),
        ('```json\n{"a": 1}\n```\n', "; remove the ``` lines"),
        ('{\n  // why\n  "a": 1}', "; JSON has no comments"),
        ('{"a": [1,\n]}', "; remove the comma before the closing bracket"),
        ('{"a": 1,}', "; remove the comma before the closing bracket"),
        ('{"a": }', "line 1 column 7 (char 6)"),
    ],
)
def test_json_that_is_refused_names_the_likely_cause(root, keelmark, command, saved, cause):
    (root / "typed.json").write_text(saved)
    assert keelmark.json(*command, root / "typed.json", status=1)["error"]["message"].endswith(cause)
