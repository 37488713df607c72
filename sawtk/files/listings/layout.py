"""Interprets the subdirectories of class directories: splits, containers or groups."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from sawtk.errors import SawtkError

# The directory names between a class directory and an image.
Subdirectories = tuple[str, ...]
# The distinct `Subdirectories` of each class.
Layout = Mapping[str, Collection[Subdirectories]]

_SPLIT_TOKEN = r"(train|val|dev|test|eval|holdout|unlabel|label(?=l?ed))(?:ing|id|idation|uation|l?ed)?(?:set|data)?"
_CONTAINER_TOKEN = r"images?|imgs?|jpe?g(?:images)?|png|photos|pictures|files|data|set"
_CLASS_LIKE_NAME = re.compile(r"\D*|[1-9]?\d|(class|label|category|grade|type|c)[\W_]*\d+|n\d{8}", re.IGNORECASE)
_NUMBERED_CLASS_NAME = re.compile(r"c?\d{1,3}[\W_]+\D+", re.IGNORECASE)  # Such as "0_normal" or "001.Albatross".


def tokenize_name(name: str) -> list[str]:
    """Return the case-folded runs of letters in `name`."""
    return re.findall(r"[^\W\d_]+", name.casefold())


def is_container(name: str) -> bool:
    """Return whether a directory name, such as "images" or "test_set", identifies no group."""
    tokens = tokenize_name(name)
    is_generic = all(re.fullmatch(f"{_SPLIT_TOKEN}|{_CONTAINER_TOKEN}", token) for token in tokens)
    return bool(tokens) and is_generic and not re.search(r"\d", name)


def find_branch_names(layout: Layout) -> dict[Subdirectories, str]:
    """Map subdirectories to their name at the first level where a class has several. Containers are skipped."""
    is_skipped = cache(is_container)
    names = {path: [name for name in path if not is_skipped(name)] for paths in layout.values() for path in paths}
    for level in range(max(map(len, names.values()), default=0)):
        names_at_level = {
            path: components[min(level, len(components) - 1)] for path, components in names.items() if components
        }
        if any(len(_get_folded_names(paths, names_at_level)) > 1 for paths in layout.values()):
            return names_at_level
    return {}


def infer_groups(layout: Layout) -> dict[Subdirectories, str]:
    """Map subdirectories to groups. The result is empty if they are more likely to be subtypes of a class."""
    names = find_branch_names(layout)
    nested_count = sum(bool(_get_folded_names(paths, names)) for paths in layout.values())
    if _are_class_like(set(names.values())) and (2 * nested_count <= len(layout) or _find_common_names(layout, names)):
        return {}
    return names


def check_not_splits(root: str, layout: Layout, check_structure: bool) -> None:
    """Reject a `root` whose directories are splits that contain the class directories."""
    roles = {name: role for name in layout if (role := _get_split_role(name))}
    nested_names = [name for name, paths in layout.items() if any(paths)]
    if len(set(roles.values())) > 1:
        is_named_like_splits = len(roles) == len(layout) or any(name in roles for name in nested_names)
    else:  # "train" is also a vehicle, but then other classes have subdirectories too.
        is_named_like_splits = (
            len(nested_names) == 1
            and roles.get(nested_names[0]) in ("train", "label")
            and len(layout[nested_names[0]]) > 1
        )
    if is_named_like_splits:
        raise SawtkError(
            f"The directories {list(roles)[:10]} in {root} look like splits, not classes. Pass the one that "
            "contains the class directories or, if they are classes, name them in --extra-classes."
        )
    common_names = _find_common_names(layout, find_branch_names(layout)) if check_structure else []
    class_names = [
        name for name in common_names if _CLASS_LIKE_NAME.fullmatch(name) or _NUMBERED_CLASS_NAME.fullmatch(name)
    ]
    if class_names and 2 * len(class_names) >= len(common_names):
        raise SawtkError(
            f"The directories {list(layout)[:5]} in {root} share the subdirectories {common_names[:5]}, so they "
            "look like splits, not classes. Pass the splits as separate sources. If they are classes, pass "
            "--group-by 1 where the subdirectories are groups, or --group-by none."
        )


def _get_split_role(name: str) -> str | None:
    tokens = tokenize_name(name) + tokenize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))  # Also splits camel case.
    return next((match[1] for token in tokens if (match := re.fullmatch(_SPLIT_TOKEN, token))), None)


def _get_folded_names(paths: Iterable[Subdirectories], names: Mapping[Subdirectories, str]) -> set[str]:
    return {names[path].casefold() for path in paths if path in names}


def _find_common_names(layout: Layout, names: Mapping[Subdirectories, str]) -> list[str]:
    """Return the names that recur in several top directories, if they are the majority in two of them."""
    name_sets = [_get_folded_names(paths, names) for paths in layout.values()]
    name_counts = Counter(name for name_set in name_sets for name in name_set)
    common_names = {name for name, count in name_counts.items() if count > 1}
    majority_count = sum(2 * len(name_set & common_names) >= len(name_set) > 0 for name_set in name_sets)
    return sorted(common_names) if majority_count > 1 and len(common_names) > 1 else []


def _are_class_like(names: Collection[str]) -> bool:
    """Return whether most names are words or class indices, as opposed to identifiers such as "plant_3"."""
    return 2 * sum(bool(_CLASS_LIKE_NAME.fullmatch(name)) for name in names) > len(names)
