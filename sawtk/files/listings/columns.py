"""Selects the path, label and group columns of a table by their names."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sawtk.errors import SawtkError
from sawtk.files.listings.labels import is_missing_group
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.table import normalize_column_name

# The column keys of each role, in descending priority.
_COLUMN_KEYS = {
    "path": (
        {"path"},
        {"file", "filename", "filepath", "image", "imagename", "imagepath", "img", "imgpath"},
        {"fname", "imagefile", "imagefilename", "imgname", "imageid", "imgid", "fileid", "idcode"},
        {"id"},
    ),
    "label": ({"label"}, {"labels", "class", "classname", "category", "gtlabel"}, {"target", "classid", "labelid"}),
    "group": ({"group"}, {"groups", "groupid"}),
    "new_class": ({"newclass"},),
    "previous_label": ({"previouslabel"},),
}
_ID_SUFFIX = "(?:ids?|uid|uuid|no|nr|num|number|code|name|key|idx|index|barcode)"
# Keys of columns that usually hold groups, in descending priority. Without a suffix, a key such as
# "plant" or "site" is as likely to hold a species or a body part.
_GROUP_LIKE_KEYS = (
    re.compile(rf"(?:patient|subject|participant|donor)s?{_ID_SUFFIX}?|(?:pat|subj|p)id"),
    re.compile(
        r"(?:slide|wsi|lot|batch|specimen|case|lesion|study|video|sequence|session|recording|wafer|plate|camera)"
        rf"{_ID_SUFFIX}?|(?:plant|animal|mouse|individual|person|user|writer|site|location|hospital|scene|series|seq"
        rf"|exam|scan|clip|track|well|field|plot|studyinstance|seriesinstance)(?!name){_ID_SUFFIX}"
    ),
)


@dataclass(frozen=True)
class Header:
    """The header row of the table in the file `path`."""

    path: str
    line_number: int
    delimiter: str
    cells: list[str]
    options: ReadOptions

    def find_columns(self, role: str) -> list[int]:
        """Return the indices of the columns with the name of highest priority for `role`."""
        requested_name = getattr(self.options, f"{role}_column", None)
        if requested_name in self.cells:
            return [index for index, cell in enumerate(self.cells) if cell == requested_name]
        cell_keys = list(map(normalize_column_name, self.cells))
        for keys in ({normalize_column_name(requested_name)} if requested_name else set(), *_COLUMN_KEYS[role]):
            if indices := [index for index, key in enumerate(cell_keys) if key in keys]:
                return indices
        return []

    def get_column_index(self, role: str) -> int:
        """Return the index of the column for `role`, or -1 if there is none."""
        indices = self.find_columns(role)
        if len(indices) > 1:
            raise SawtkError(
                f"{self.path}, line {self.line_number}: the columns {[self.cells[index] for index in indices]} "
                f"could each be the {role}. Name exactly one of them {role}."
            )
        return indices[0] if indices else -1

    def find_group_like_columns(self, used_indices: Collection[int]) -> list[int]:
        """Return the indices of the columns outside `used_indices` that have a name such as patient_id."""
        if self.options.group_by != "auto" or self.options.group_column:
            return []
        first_indices = [self.cells.index(cell) for cell in dict.fromkeys(self.cells)]  # A join can repeat a column.
        keys = {index: normalize_column_name(self.cells[index]) for index in first_indices if index not in used_indices}
        matches = ([index for index, key in keys.items() if pattern.fullmatch(key)] for pattern in _GROUP_LIKE_KEYS)
        return next(filter(None, matches), [])


def select_group_cells(path: str, columns: Mapping[str, list[str]]) -> tuple[str, list[str]]:
    """Return the name and cells of the coarsest column, such as lot, in which the others (wafer) must nest."""
    cells = {name: ["" if is_missing_group(cell) else cell for cell in column] for name, column in columns.items()}
    distinct_counts = {name: len(set(column) - {""}) for name, column in cells.items()}
    # An empty or constant column distinguishes no groups, so it is selected only if all columns are such.
    names = sorted((name for name in cells if distinct_counts[name] > 1), key=distinct_counts.__getitem__)
    coarsest_name, *finer_names = names or [max(cells, key=distinct_counts.__getitem__)]
    groups = cells[coarsest_name]
    for name in finer_names:
        parents = {cell: group for cell, group in zip(cells[name], groups, strict=True) if cell and group}
        pairs = list(zip(cells[name], groups, strict=True))
        if any(cell and group and parents[cell] != group for cell, group in pairs):
            raise SawtkError(
                f"{path}: the columns {coarsest_name!r} and {name!r} could each be the group, and neither contains the "
                "other. Name one in --group-column, or pass --group-by none."
            )
        groups = [group or parents.get(cell, cell) for cell, group in pairs]
    return coarsest_name, groups
