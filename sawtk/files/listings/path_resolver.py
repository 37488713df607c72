"""Resolves the paths in a list, which may have been written on another operating system."""
# ruff: noqa: PTH100, PTH111, PTH112, PTH118, PTH206, PTH208

import os
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

from sawtk.errors import SawtkError
from sawtk.files.listings.directories import has_image_suffix


class PathResolver:
    """Resolves paths relative to `base_directory`, listing each directory once instead of testing each file.

    An exact match has precedence. Otherwise backslashes are separators, and a name matches the one entry that differs
    only in Unicode normalization, letter case or surrounding spaces. A name without a suffix matches the one image
    with that stem.
    """

    def __init__(self, base_directory: str) -> None:
        self._base_directory = base_directory
        self._get_directory = cache(self._resolve_directory)
        self._get_names = cache(_list_names)
        self._get_names_by_key = cache(lambda directory: _index_names(self._get_names(directory), _get_name_key))
        self._get_names_by_stem = cache(self._index_image_stems)

    def resolve_path(self, path_text: str) -> tuple[str, bool]:
        """Return the absolute path, and whether it exists."""
        path, exists = self._find_by_name(path_text)
        if not exists and "\\" in path_text:
            path, exists = self._find_by_name(path_text.replace("\\", "/"))
        return (path, exists) if exists or has_image_suffix(path) else self._find_by_stem(path)

    def _find_by_stem(self, path: str) -> tuple[str, bool]:
        directory, stem = os.path.split(path)
        names = self._get_names_by_stem(directory).get(_get_stem_key(stem), [])
        names = [name for name in names if name.rpartition(".")[0] == stem] or names
        if len(names) > 1:
            raise SawtkError(f"{path} could be any of the images {sorted(names)}. Add the suffix in the list.")
        return (os.path.join(directory, names[0]), True) if names else (path, False)

    def _index_image_stems(self, directory: str) -> dict[str, list[str]]:
        image_names = filter(has_image_suffix, self._get_names(os.path.join(directory, "")))
        return _index_names(image_names, lambda name: _get_stem_key(name.rpartition(".")[0]))

    def _find_by_name(self, path_text: str) -> tuple[str, bool]:
        parent_text, slash, name = path_text.rpartition("/")
        directory = self._get_directory(parent_text + slash)
        if name in self._get_names(directory):
            return directory + name, True
        similar_names = self._get_names_by_key(directory).get(_get_name_key(name), [])
        if len(similar_names) == 1:
            return directory + similar_names[0], True
        return directory + name, False

    def _resolve_directory(self, path_text: str) -> str:
        path = os.path.join(self._base_directory, os.path.expanduser(path_text))
        if path_text.strip("/") and not os.path.isdir(path):
            path, _ = self._find_by_name(path_text.rstrip("/"))
        return os.path.join(make_absolute_path(path), "")


def make_absolute_path(path: str) -> str:
    """Return the absolute path. Symbolic links are resolved only if it has a ".." component."""
    return os.path.realpath(path) if ".." in path.split(os.sep) else os.path.abspath(path)


def _list_names(directory: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(directory))
    except (OSError, ValueError):
        return frozenset()


def _index_names(names: Iterable[str], get_key: Callable[[str], str]) -> dict[str, list[str]]:
    names_by_key: dict[str, list[str]] = {}
    for name in names:
        names_by_key.setdefault(get_key(name), []).append(name)
    return names_by_key


def _get_name_key(name: str) -> str:
    # In an ASCII locale, the UTF-8 bytes of a file name are decoded as surrogates.
    name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return unicodedata.normalize("NFC", name).strip().casefold()


def _get_stem_key(stem: str) -> str:
    """Return the name key without the leading zeros of a numeric identifier, which spreadsheets remove."""
    key = _get_name_key(stem)
    return (key.lstrip("0") or "0") if key.isdecimal() else key
