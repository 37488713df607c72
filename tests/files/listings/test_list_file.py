import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sawtk.errors import SawtkError
from sawtk.files.listings.listing import read_labeled_listing


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "path,label\nimg/a.png,NA\nimg/b c.JPG,\n"),
        ("a.csv", "\ufeffPath;Label\r\nimg\\a.png;NA\r\n;\r\n\r\n.\\IMG\\b c.jpg;\r\n"),
        ("a.csv", 'Image,\n"Lot 5, May"\n\nnote, LABEL , path\n"x\ny", NA , img/a.png \n,,img/b c.JPG'),
        ("a.tsv", "File name\tClass\rimg/a.png\tNA\rimg/b c.JPG\rimg/._a.png\tdog\r"),
        ("a.csv", "path,label,image\nimg/a.png,\npath,label,image\nimg/b c.JPG\né/../img/a.png,NA,7\n"),
        ("a.csv", "path,label\nimg/a.png,NA\nimg/b c.JPG,\n\n2 rows,\nExported 04/01/2026\n"),
        ("a.txt", "# comment\nimg/a.png NA\n\nimg/b c.JPG\n"),
        ("a.txt", "img/a.png\tNA \r\nimg/b c.JPG -1\r\n"),
    ],
)
def test_list_dialects_parse_to_same_entries(get_entries, write_list, tmp_path, name, text):
    (tmp_path / "é").mkdir()
    assert get_entries(read_labeled_listing(write_list(text, name))) == [("img/a.png", "NA"), ("img/b c.JPG", None)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "path,label\nimg/a.png,cat\nimg/a.png,dog", r"'cat' \(line 2\) .* 'dog' \(line 3\)"),
        ("a.csv", "path,label,group\nimg/a.png,cat,1\nimg/a.png,cat,2", "group '1' .* group '2'"),
        ("a.csv", "title\npath,label\n\nimg/missing.png,cat", "line 4: there is no file"),
        ("a.csv", "path,label\nimg/a.png,cat,black", "line 2: this row has more cells"),
        ("a.csv", 'path,label\nimg/a.png,"cat\nimg/b c.JPG,dog', "line 2: the double quotes"),
        ("a.csv", "path,label\nimg/a.png,cat\nTotal,1", "line 3: .* a total or a note, remove it"),
        ("a.csv", "path,label\n,cat", "line 2: the label 'cat' has no path"),
        ("a.csv", "path,species\nimg/a.png,cat", "line 1: none of the columns"),
        ("a.csv", "path,label,Label\nimg/a.png,cat,dog", "could each be the label"),
        ("a.csv", "img/a.png,image", "no column named path"),
        ("a.txt", "img/a.png 0 3", "line 1: '0 3' is more than one label"),
    ],
)
def test_invalid_list_error_names_file_and_cause(write_list, name, text, message):
    with pytest.raises(SawtkError, match=f"{name}.*{message}"):
        read_labeled_listing(write_list(text, name))


WESTERN_LABELS = "défaut Möwe größe niño ação Ærø œuf blåbær 5µm 90° l\u2019eau € É ß à ½ þorn tête ok".split()  # noqa: SIM905


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    labels=st.lists(st.sampled_from(WESTERN_LABELS), min_size=2, max_size=2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    delimiter=st.sampled_from(",;\t"),
)
def test_encoding_of_short_list_is_detected(write_list, labels, encoding, delimiter):
    text = "path,label\r\nimg/a.png,{}\r\nimg/b c.JPG,{}\r\n".format(*labels).replace(",", delimiter)
    assert read_labeled_listing(write_list(text, encoding=encoding)).labels == labels


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_from_accent_at_end_of_long_list(write_list, encoding):
    text = "path,label,note\n" + f"img/a.png,ok,{'x' * 1000}\n" * 300 + "img/b c.JPG,Möwe\n"
    assert read_labeled_listing(write_list(text, encoding=encoding)).labels == ["ok", "Möwe"]
