import pytest

from sawtk.errors import SawtkError
from sawtk.files.outputs import protect_output, write_replaceable_output


def write_output(path, content):
    with write_replaceable_output(path) as file:
        file.write(content)


def test_unmodified_output_is_replaced(tmp_path):
    (path := tmp_path / "a.csv").touch()
    write_output(path, b"first")
    write_output(path, b"second")
    assert path.read_bytes() == b"second"


@pytest.mark.parametrize("modify_output", [lambda path: path.write_bytes(b"edited"), protect_output])
def test_edited_or_protected_output_is_not_replaced(tmp_path, modify_output):
    write_output(path := tmp_path / "a.csv", b"first")
    modify_output(path)
    expected = path.read_bytes()
    with pytest.raises(SawtkError, match="another --out"):
        write_output(path, b"second")
    assert path.read_bytes() == expected


def test_file_created_during_write_is_not_replaced(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(SawtkError, match="another --out"), write_replaceable_output(path):
        path.write_bytes(b"edited")
    assert path.read_bytes() == b"edited"
