"""Reads paths, labels and groups from directories and list files. No pixels are decoded here.

- `listing` is the entry point. It reads one source into a `Listing`, according to `read_options`.
- `directories` finds image files, and `layout` interprets the names of their directories.
- `list_file` parses a list, and `columns` selects a table's columns.
- `image_root` and `path_resolver` find the files that a list names.
- `labels` and `groups` check and unify the labels and groups of all sources.
- `corrections` applies the rows that have a previous_label.

To add a list format, write a parser that returns a `list_file.ParsedList`, and select it in `list_file.parse_list`.
Path resolution and the label and group checks then apply to it. A new standard column name goes in `columns`.
"""
