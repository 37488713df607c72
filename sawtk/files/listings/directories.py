"""Finds the image files below a directory.

Paths are plain strings here and in `path_resolver`, because pathlib is several times slower on a million files.
"""
# ruff: noqa: PTH112, PTH115, PTH118

import os
from collections.abc import Collection, Iterator
from functools import cache
from operator import attrgetter
from pathlib import Path

from sawtk.errors import SawtkError
from sawtk.files.images.decode import open_image

# Unsupported formats are included, so that the decoder reports such files and none is skipped silently.
IMAGE_SUFFIXES = frozenset(
    "jpg jpeg jpe jfif mpo png apng tif tiff webp bmp dib "  # noqa: SIM905
    "gif heic heif avif jxl jp2 j2k ppm pgm pbm pnm tga pcx ico psd svg exr hdr fits "
    "dng cr2 cr3 nef arw orf raf rw2 dcm nii svs ndpi mrxs czi nd2 lif scn bif vms vmu svslide btf".split()
)
# Files with these suffixes are not opened to test for an image: annotations, backups and partial downloads.
_NON_IMAGE_SUFFIXES = (
    *(".txt", ".csv", ".tsv", ".json", ".xml", ".yaml", ".xmp", ".npy"),
    *(".bak", ".orig", "_original", "~", ".tmp", ".part", ".crdownload"),
)
_SYSTEM_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", ".directory", ".gitkeep", ".gitignore"})
_SYSTEM_DIRECTORIES = frozenset(
    {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", ".git", ".svn", ".ipynb_checkpoints"}
    | {".AppleDouble", ".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems"}
)


def is_system_file(name: str) -> bool:
    """Return whether `name` is a metadata file of an operating system or of Git."""
    return name.startswith("._") or name in _SYSTEM_FILES


def has_image_suffix(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return bool(dot) and suffix.lower() in IMAGE_SUFFIXES


def is_image(path: str) -> bool:
    """Test the suffix or, for a name such as "shot 10.15.03" or "b.jpg_large", the file's header."""
    if has_image_suffix(path):
        return True
    if path.lower().endswith(_NON_IMAGE_SUFFIXES) or not Path(path).is_file():
        return False
    try:
        with open_image(path):
            return True
    except SawtkError:
        return False


def find_images(
    root: str,
    skip_reasons: dict[str, str],
    excluded_directories: Collection[str] = (),
    class_names: Collection[str] = (),
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each image's path, its path with links resolved, and the names of its directories below `root`.

    The order is by name, depth first. A directory is visited once per top directory, and a link to an
    ancestor is not followed, so links cannot loop.

    Args:
        skip_reasons: Receives the reason for each unused file or directory, except those of the operating system.
        excluded_directories: Resolved paths of directories that are read as another source.
        class_names: Directory names that are read even if they are hidden.
    """
    resolve_directory = cache(os.path.realpath)
    visited_keys = set()

    def visit_directory(
        directory: str, directory_names: tuple[str, ...], ancestors: tuple[str, ...]
    ) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        if directory_names and resolve_directory(directory) in excluded_directories:
            return
        real_directory = os.path.join(resolve_directory(directory), "")
        visit_key = (directory_names[:1], real_directory)
        if visit_key in visited_keys or any(ancestor.startswith(real_directory) for ancestor in ancestors):
            skip_reasons[directory] = (
                f"It is a link to, or the target of a link to, {real_directory}, which is not read again."
            )
            return
        visited_keys.add(visit_key)
        entries = _list_entries(directory)
        if not entries:
            skip_reasons[directory] = "The directory is empty."
        for entry in entries:
            name = entry.name
            path = entry.path
            is_link = entry.is_symlink()
            if os.path.isdir(path) if is_link else entry.is_dir():
                # A dot before a digit is a decimal point, as in ".22 LR".
                if name.startswith(".") and not name[1].isdigit() and name not in class_names:
                    skip_reasons[path] = "The directory is hidden. To read it, rename it or name it in --extra-classes."
                else:
                    yield from visit_directory(path, (*directory_names, name), (*ancestors, real_directory))
            elif is_link and "." not in name and not Path(path).exists():  # Probably an unmounted directory.
                raise SawtkError(f"{path} is a link whose target does not exist. Repair or remove it.")
            elif not is_image(path):
                skip_reasons[path] = "It has no image suffix and no readable image header."
            elif is_link:
                target_directory, target_name = os.path.split(os.path.join(real_directory, os.readlink(path)))
                yield path, os.path.join(resolve_directory(target_directory), target_name), directory_names
            else:
                yield path, real_directory + name, directory_names

    return visit_directory(root, (), ())


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    """Return the entries sorted by name, without system files and system directories."""
    try:
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=attrgetter("name"))
    except OSError as error:
        raise SawtkError(f"Cannot list {directory}: {error.strerror}. Check its permissions.") from error
    return [entry for entry in entries if not is_system_file(entry.name) and entry.name not in _SYSTEM_DIRECTORIES]
