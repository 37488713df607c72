"""Finds the image root of a list: the directory that its paths are relative to."""
# ruff: noqa: PTH111, PTH112

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sawtk.errors import SawtkError
from sawtk.files.listings.layout import is_container, tokenize_name
from sawtk.files.listings.path_resolver import PathResolver, make_absolute_path

MAX_SAMPLED_PATHS = 20
MAX_SUBDIRECTORIES = 100
"""A directory with more subdirectories holds classes or groups, and they are not tried as image roots."""
_LIST_DIRECTORY_NAMES = {"meta", "metadata", "annotations", "labels", "lists", "splits", "csv"}


def find_image_root(list_path: str, path_texts: Sequence[str], image_root: str | None) -> str:
    """Return the directory that the relative paths in `path_texts` start from.

    It is `image_root`, or the list's directory, unless most of the files are missing there and exactly
    one nearby directory has the most of them. A directory named after the list breaks a tie.
    """
    base_directory = make_absolute_path(os.path.expanduser(image_root)) if image_root else str(Path(list_path).parent)
    if not os.path.isdir(base_directory):
        raise SawtkError(f"image_root is {image_root!r}, which is not a directory. Correct --image-root.")
    relative_paths = [text for text in path_texts if text.strip() and not text.startswith(("/", "~", "#"))]
    sampled_paths = _sample_paths(relative_paths)
    if 2 * _count_existing_files(base_directory, sampled_paths) >= len(sampled_paths):
        return base_directory
    list_tokens = set(tokenize_name(Path(list_path).stem))

    def is_named_after_list(directory: str) -> bool:
        common_tokens = list_tokens.intersection(tokenize_name(os.path.relpath(directory, base_directory)))
        return any(not is_container(token) or token in ("train", "val", "valid", "test") for token in common_tokens)

    candidates = _select_candidates(_iter_descendants(Path(base_directory)), relative_paths)
    if not candidates and not image_root:
        candidates = _select_candidates(_iter_neighbors(Path(base_directory), list_tokens), relative_paths)
    candidates = list(filter(is_named_after_list, candidates)) or candidates
    if len(candidates) > 1:
        raise SawtkError(f"The images of {list_path} could be in any of {candidates[:5]}. Name one in --image-root.")
    return candidates[0] if candidates else base_directory


def _select_candidates(directories: Iterable[Path], relative_paths: Sequence[str]) -> list[str]:
    """Of the `directories` that contain over half of the sampled paths, return those with the most `relative_paths`."""
    sampled_paths = _sample_paths(relative_paths)
    candidates = {
        os.path.realpath(directory): directory
        for directory in map(str, directories)
        if 2 * _count_existing_files(directory, sampled_paths) > len(sampled_paths)
    }.values()
    if len(candidates) < 2:
        return list(candidates)
    file_counts = {directory: _count_existing_files(directory, relative_paths) for directory in candidates}
    return [directory for directory, count in file_counts.items() if count == max(file_counts.values())]


def _sample_paths(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: len(paths) // MAX_SAMPLED_PATHS + 1]


def _count_existing_files(directory: str, path_texts: Sequence[str]) -> int:
    resolver = PathResolver(directory)
    return sum(exists and not os.path.isdir(path) for path, exists in map(resolver.resolve_path, path_texts))


def _list_subdirectories(directory: Path) -> list[Path]:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith((".", "__"))]
    except OSError:
        return []
    return [directory / name for name in sorted(names)] if len(names) <= MAX_SUBDIRECTORIES else []


def _iter_descendants(directory: Path) -> Iterator[Path]:
    for child in _list_subdirectories(directory):
        yield child
        yield from _list_subdirectories(child)


def _iter_neighbors(directory: Path, list_tokens: set[str]) -> Iterator[Path]:
    """Yield the parent and the siblings that belong to the same dataset, according to their names."""
    yield directory.parent
    for sibling in _list_subdirectories(directory.parent):
        is_related = is_container(sibling.name) or sibling.name.casefold() in list_tokens
        if is_related or directory.name.casefold() in _LIST_DIRECTORY_NAMES:
            yield sibling
            yield from _list_subdirectories(sibling)
