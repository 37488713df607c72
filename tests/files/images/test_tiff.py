import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images.decode import decode_image
from sawtk.workflows.fit.input_images import save_input_image

RANDOM_PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "options",
    [
        dict(photometric="rgb", extrasamples=["unspecified"]),
        dict(photometric="rgb", extrasamples=["unassalpha"]),
        dict(photometric="minisblack", planarconfig="contig"),
    ],
)
def test_infrared_band_is_rejected(tmp_path, dtype, options):
    tifffile.imwrite(
        tmp_path / "a.tif", np.dstack([RANDOM_PIXELS, 60 + RANDOM_PIXELS[..., 0] // 2]).astype(dtype), **options
    )
    with pytest.raises(SawtkError, match=r"4 bands.*infrared"):
        decode_image(tmp_path / "a.tif", 8)


def test_rgba_tiff_decodes_like_in_memory_image(tmp_path):
    image = Image.fromarray(
        np.dstack([RANDOM_PIXELS, np.broadcast_to(np.linspace(0, 255, 60).astype(np.uint8), (40, 60))])
    )
    image.save(tmp_path / "a.tif")
    np.testing.assert_array_equal(decode_image(tmp_path / "a.tif", 8), decode_image(image, 8))


@pytest.mark.parametrize(
    "pages",
    [
        [(64, dict(tile=(16, 16))), (16, dict(tile=(16, 16)))],
        [(64, {}), (32, {}), (16, {})],
        [(64, dict(tile=(16, 16), subifds=1)), (32, dict(tile=(16, 16)))],
        [(64, dict(tile=(16, 16), description="Aperio Image Library")), (8, {})],
    ],
    ids=["tiled levels", "untiled levels", "SubIFD", "SVS with one level"],
)
def test_pyramidal_slide_is_rejected(tmp_path, pages):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for side_length, options in pages:
            writer.write(np.zeros((side_length, side_length, 3), np.uint8), metadata=None, **options)
    with pytest.raises(SawtkError, match="whole-slide or pyramidal"):
        decode_image(tmp_path / "a.tif", 8)


@settings(max_examples=40)
@given(
    array=array_strategies.arrays(
        st.sampled_from(["u2", ">u2", "i2", "u4", "i8", "f2", "f4", "f8"]),
        st.tuples(st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 3])),
        elements=st.integers(0, 1020),
    )
)
def test_array_saved_as_tiff_decodes_like_array(tmp_path_factory, array):
    ranges = {"integer": [0, 1020], "float": [0, 1020]}
    path = save_input_image(array, tmp_path_factory.mktemp("inputs"))
    np.testing.assert_array_equal(decode_image(path, 4, ranges), decode_image(array, 4, ranges))
