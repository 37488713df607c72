"""The naming rules that relate a slide to its annotation files and masks."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sawtk.slides.options import get_slide_stem
from sawtk.slides.readers.selection import PHOTO_SUFFIXES

# Lossless formats only, since lossy compression changes a mask's values.
MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif")
GEOJSON_SUFFIXES = (".geojson", ".json")
XML_SUFFIXES = (".xml", ".annotations")
ANNOTATION_SUFFIXES = (*GEOJSON_SUFFIXES, *XML_SUFFIXES, *MASK_SUFFIXES)

_ROLE_SUFFIX = re.compile(r"[ ._-](?:(?:tissue[ ._-]?)?masks?|tissue|labels?|annotations?|to[ ._-]annotate)$")
_ASSOCIATED_SUFFIX = re.compile(r"[ ._-](?:label|macro)$")


def get_stem_key(path: str | Path) -> str:
    """Return the stem in a form that is equal for names that some file system treats as equal."""
    return _normalize_name(get_slide_stem(path))


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def get_segment_record_path(output_directory: Path, stem: str) -> Path:
    """Return the hidden file in which `segment` records the outputs of one slide."""
    return output_directory / f".{stem}.segment.json"


def is_map_image(path: Path) -> bool:
    """Return whether `path` is the overlay or the heat map that `segment` writes beside a slide's GeoJSON."""
    return path.suffix in (".png", ".tiff") and get_segment_record_path(path.parent, path.stem).exists()


class SlideNameIndex:
    """Finds the slide that a file is named after.

    The slide a.svs has a.geojson, a.svs.geojson, a.svs.tumor.geojson and a_mask.png. It does not have a_2.geojson or
    a.2.geojson, which may belong to a slide that is missing.
    """

    def __init__(self, slide_paths: Iterable[str]) -> None:
        self.slide_paths = dict.fromkeys(slide_paths).keys()
        self._paths_by_stem = {get_stem_key(path): path for path in self.slide_paths}
        self._paths_by_name = {_normalize_name(Path(path).name): path for path in self.slide_paths}

    def find_slide(self, path: str) -> str | None:
        return next(filter(None, self._iter_candidates(path)), None)

    def format_suggestion(self, path: str) -> str:
        """Return a parenthesis that names the slide with the most similar stem, or an empty string."""
        keys = difflib.get_close_matches(get_stem_key(path), self._paths_by_stem, n=1)
        return f" (the closest is {Path(self._paths_by_stem[keys[0]]).name})" if keys else ""

    def _iter_candidates(self, path: str) -> Iterator[str | None]:
        stem = get_stem_key(path)
        for key in (stem, _ROLE_SUFFIX.sub("", stem)):
            yield self._paths_by_stem.get(key)
            yield self._paths_by_name.get(key)
        for separator in reversed(list(re.finditer(r"[ ._-]", stem))):
            yield self._paths_by_name.get(stem[: separator.start()])


def find_associated_images(image_paths: Collection[str]) -> set[str]:
    """Return files such as a_label.jpg and a_macro.jpg of a slide a.* that is no photo. They can identify a patient."""
    index = SlideNameIndex(path for path in image_paths if not path.lower().endswith(PHOTO_SUFFIXES))
    matches = {path: _ASSOCIATED_SUFFIX.search(get_stem_key(path)) for path in image_paths}
    return {
        path
        for path, match in matches.items()
        if match
        and path.lower().endswith((*PHOTO_SUFFIXES, *MASK_SUFFIXES))
        and index.find_slide(match.string[: match.start()] + Path(path).suffix)
    }


def find_companion_images(image_paths: Collection[str], mask_candidates: Collection[str]) -> set[str]:
    """Return the images that are masks of other images, not slides.

    These are a_mask.png beside a slide a.*, and a.png beside a.svs, a.jpg or a.tif if it is in `mask_candidates`.
    """
    paths_by_key: dict[str, list[str]] = {}
    for path in image_paths:
        paths_by_key.setdefault(get_stem_key(path), []).append(path)
    names = {_normalize_name(Path(path).name) for path in image_paths}

    def get_slide_priority(path: str) -> int:
        name = path.lower()
        if not name.endswith(MASK_SUFFIXES) or path not in mask_candidates:
            return 2
        return int(name.endswith((".tif", ".tiff")))

    companions: set[str] = set()
    for key, paths in paths_by_key.items():
        slide_key = _ROLE_SUFFIX.sub("", key)
        if slide_key in names or (slide_key != key and slide_key in paths_by_key):
            companions.update(path for path in paths if path.lower().endswith(MASK_SUFFIXES))
        highest_priority = max(map(get_slide_priority, paths))
        companions.update(path for path in paths if get_slide_priority(path) < highest_priority)
    return companions
