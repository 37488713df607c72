import pytest

from sawtk.cli.arguments import parse_override


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3", 0.001),
        ("none", None),
        ("True", True),
        ("[a,2]", ["a", 2]),
        ("/my data/x,y", "/my data/x,y"),
        ("a#1", "a#1"),
    ],
)
def test_parse_override_evaluates_literals_and_keeps_other_text(text, expected):
    assert parse_override(f"key={text}") == ("key", expected)
