import unicodedata

import pytest

from sawtk.errors import SawtkError
from sawtk.files.listings.path_resolver import PathResolver


def test_resolve_path_matches_decomposed_accents(create_files, tmp_path):
    decomposed_path = unicodedata.normalize("NFD", "é/猫é.png")
    create_files(decomposed_path)
    assert PathResolver(str(tmp_path)).resolve_path("é/猫é.png") == (str(tmp_path / decomposed_path), True)


def test_resolve_path_rejects_stem_of_several_images(create_files, tmp_path):
    create_files("1.png", "1.jpg")
    with pytest.raises(SawtkError, match="any of the images"):
        PathResolver(str(tmp_path)).resolve_path("1")
