"""Annotations of slides. All geometry is in level-0 pixels of the whole image, with y downwards.

- `reader` is the entry point. It reads a slide's files into `Annotations`, according to `options`.
- `geojson_reader`, `xml_reader` and `mask_reader` each parse a format into the `Region` objects of `regions`.
- `overlaps` makes the classes disjoint, and `tile_labels` labels tiles by their `coverage`.
- `geojson_writer` writes class maps for QuPath, with `outlines`. These two and `options` work without Shapely.

To add a format, write a parser that returns a `regions.ParsedFile`, select it in `reader._parse_file`, and add its
suffix to `file_names.ANNOTATION_SUFFIXES`.
"""
