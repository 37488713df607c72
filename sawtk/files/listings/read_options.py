"""The options that control how directories and lists are read."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(kw_only=True)
class ReadOptions:
    """Options that apply to every source.

    Args:
        image_root: The directory that relative paths in lists start from. None searches near each list.
        path_column: The name of the path column. A list without that column uses the standard names.
        label_column: The name of the label column, with the same fallback.
        group_column: The name of the group column, with the same fallback.
        group_by: "auto" infers groups from column names and subdirectories, and "none" does not. An integer
            is a subdirectory level, and any other string is a regular expression for file names.
        extra_classes: Labels that are classes although they look like a missing value, a note or a split.
    """

    image_root: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    group_by: int | str = "auto"
    extra_classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        # The command line gives a level as a string, and a config may give a class name as a number.
        if isinstance(self.group_by, str) and self.group_by.isdecimal():
            self.group_by = int(self.group_by)
        names = self.extra_classes
        self.extra_classes = [str(name) for name in ([names] if isinstance(names, str | int) else names or ())]
