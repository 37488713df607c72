import csv
from pathlib import Path

import numpy as np
import pytest

from sawtk.files.listings.listing import read_labeled_listing
from sawtk.files.table import write_table

SPECIAL_NAMES = ["=1+1", "+ve", "-ve", "@home", "'=x", "'90s", "a;=1+1", 'say "a,b"', "猫", "-1", "a\n=b", "a\\b"]


def read_cells(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_write_table_writes_byte_order_mark_quotes_and_escapes(tmp_path):
    write_table(tmp_path / "a.csv", ["=猫", "b"], [["-1", np.float32(-0.1)], ["-1+1", None], [" =1", 3]])
    expected = '\ufeff"\'=猫","b"\r\n"-1",-0.1\r\n"\'-1+1",""\r\n"\' =1",3\r\n'
    assert (tmp_path / "a.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize("delimiter", ",;")
def test_write_table_escapes_formulas_for_either_delimiter(tmp_path, delimiter):
    write_table(tmp_path / "a.csv", SPECIAL_NAMES, [SPECIAL_NAMES])
    cells = [cell for row in read_cells(tmp_path / "a.csv", delimiter) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@")) and cell != "-1"]


def test_write_table_round_trips_paths_and_labels(tmp_path):
    file_names = [f"{name}.png" for name in SPECIAL_NAMES] + [" a.png", "a.png", "latin-\udce9.png"]
    labels = [*SPECIAL_NAMES, None, "label", "path"]
    for name in file_names:
        (tmp_path / name).touch()
    rows = ([name, label, 0.5, 0.5] for name, label in zip(file_names, labels, strict=True))
    write_table(tmp_path / "a.csv", ["path", "label", "Label", "path"], rows)
    listing = read_labeled_listing(tmp_path / "a.csv")
    assert listing.paths == [str(tmp_path / name) for name in file_names]
    assert listing.labels == labels


def test_written_paths_resolve_after_table_is_edited_and_resaved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a;=1.png").touch()
    write_table("out/a.csv", ["path", "label", "likely class"], [[Path("a;=1.png"), None, "dog"]])
    header, row = read_cells(Path("out/a.csv"))
    with Path("out/b.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, [row[0], "cat", row[2]]])
    listing = read_labeled_listing("out/b.csv")
    assert listing.paths == [str(tmp_path / "a;=1.png")]
    assert listing.labels == ["cat"]
