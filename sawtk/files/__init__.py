"""File input and output: image decoding, image listings, caches and atomic writes. No module imports torch."""
