"""The whole-image decoder must not decode a slide's label or macro image."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images.decode import decode_image


def test_mirax_overview_is_rejected(tmp_path):
    Image.new("RGB", (40, 90)).save(tmp_path / "slide.mrxs", "JPEG")
    with pytest.raises(SawtkError, match="whole-slide"):
        decode_image(tmp_path / "slide.mrxs", 16)


def test_macro_file_is_rejected_only_beside_its_slide(tmp_path):
    path = tmp_path / "case_1_macro.jpg"
    Image.new("RGB", (40, 90)).save(path)
    assert decode_image(path, 16).shape == (16, 16, 3)
    (tmp_path / "case_1.vms").write_text("[Virtual Microscope Specimen]")
    with pytest.raises(SawtkError, match="macro image"):
        decode_image(path, 16)


def test_tiff_whose_first_page_is_the_label_is_rejected(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.tif") as writer:
        writer.write(np.zeros((90, 40, 3), np.uint8), description="Label Image")
        writer.write(np.zeros((20, 20), np.uint8), description="Probability Image")
        writer.write(np.zeros((256, 256, 3), np.uint8), tile=(64, 64))
    with pytest.raises(SawtkError, match="whole-slide"):
        decode_image(tmp_path / "slide.tif", 16)
