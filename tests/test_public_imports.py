"""The table of public imports in docs/extending.md."""

import importlib
import re

import pytest
import toy

TABLE_ROWS = re.findall(r"^\| `(sawtk[\w.]*)` \| (.*) \|$", (toy.ROOT / "docs/extending.md").read_text("utf-8"), re.M)


def test_table_lists_the_registry_module():
    assert "sawtk.registry" in dict(TABLE_ROWS)


@pytest.mark.parametrize(("module_name", "names_entry"), TABLE_ROWS, ids=list(dict(TABLE_ROWS)))
def test_module_has_every_documented_name(module_name, names_entry):
    module = importlib.import_module(module_name)
    assert [name for name in re.findall(r"`(\w+)`", names_entry) if not hasattr(module, name)] == []
