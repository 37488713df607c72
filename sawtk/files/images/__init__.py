"""Image decoding. Training and prediction both use `decode`, so they get identical pixels.

- `readers` identifies a file's format and reads it, with `tiff` for TIFF files.
- `color` and `intensity` convert the samples to 8-bit gray or RGB.
- `decode` resizes and orients the result, and `decoded_cache` stores it on disk.

To add a format that Pillow reads, add its name to `readers.PILLOW_FORMATS`. For any other format, add a module like
`tiff`, and a branch in `readers.read_header` that tests the file's signature and returns an `OpenedImage`. In both
cases, name the format in `decode._describe_error`, and check that `listings.directories.IMAGE_SUFFIXES` has its suffix.
"""
