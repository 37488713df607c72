"""Compares each operation with Pillow, on both backends. The PyTorch backend is exact except for `resize_crops`.

Blends and autocontrast round as Pillow did up to version 12, with which the published recipes ran.
"""

import functools

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from sawtk.transforms import affine, color
from sawtk.transforms.cutout import fill_squares
from sawtk.transforms.image_subset import ImageSubset
from sawtk.transforms.opencv import OpenCVImageSubset

pytestmark = pytest.mark.parametrize("subset_class", [ImageSubset, OpenCVImageSubset])
ROWS = np.array([0, 1, 2, 3, 5, 6])


@pytest.fixture(params=[(8, 8), (32, 32), (75, 110)], ids=str)
def images(request):
    """Random images, including a low-contrast image, a constant image, a constant channel and a two-level image."""
    images = np.random.default_rng(0).integers(0, 256, (7, *request.param, 3), dtype=np.uint8)
    images[1] = images[1] // 3 + 40
    images[2] = 77
    images[3, ..., 1] = 255
    images[5] = np.where(images[5] > 200, 180, 20)
    return images


def compute_errors(subset_class, images, operation, reference, values):
    """Return the absolute errors of the images in ROWS, and assert that the remaining image is unchanged."""
    batch = torch.tensor(images)
    operation(subset_class(batch, ROWS), np.array(values))
    expected = [reference(Image.fromarray(images[row]), value) for row, value in zip(ROWS, values, strict=True)]
    assert np.array_equal(batch[4], images[4])
    return np.abs(batch.numpy()[ROWS].astype(int) - np.stack(expected))


def solarize_with_offset(image, offset):
    return ImageOps.solarize(image.point(lambda level: min(255, int(level + offset))), 128)


def warp_image(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


LOOKUP_TABLE_CASES = {
    color.equalize_histogram: (lambda image, _: ImageOps.equalize(image), [0.0] * 6),
    color.invert_images: (lambda image, _: ImageOps.invert(image), [0.0] * 6),
    color.solarize_images: (ImageOps.solarize, [34.13, 100, 77, 256, 0, 128]),
    color.solarize_with_offset: (solarize_with_offset, [14.67, 110, 51, 0, 80.5, 1]),
    color.posterize_images: (
        lambda image, value: ImageOps.posterize(image, max(1, int(value))),
        [0.53, 4, 5.9, 7, 8, 2],
    ),
}
PILLOW_ENHANCERS = {
    color.adjust_brightness: ImageEnhance.Brightness,
    color.adjust_contrast: ImageEnhance.Contrast,
    color.adjust_saturation: ImageEnhance.Color,
    color.adjust_sharpness: ImageEnhance.Sharpness,
}
AFFINE_CASES = {
    affine.rotate_images: (lambda image, value: image.rotate(value), 30),
    affine.shear_x: (lambda image, value: warp_image(image, 1, value, 0, 0, 1, 0), 0.3),
    affine.shear_y: (lambda image, value: warp_image(image, 1, 0, 0, value, 1, 0), 0.3),
    affine.translate_x: (lambda image, value: warp_image(image, 1, 0, value * image.width, 0, 1, 0), 0.3),
    affine.translate_y: (lambda image, value: warp_image(image, 1, 0, 0, 0, 1, value * image.height), 0.3),
    affine.translate_x_pixels: (lambda image, value: warp_image(image, 1, 0, value, 0, 1, 0), 100),
    affine.translate_y_pixels: (lambda image, value: warp_image(image, 1, 0, 0, 0, 1, value), 100),
}


@pytest.mark.parametrize("operation", LOOKUP_TABLE_CASES)
def test_lookup_table_operation_matches_pillow_exactly(subset_class, images, operation):
    assert compute_errors(subset_class, images, operation, *LOOKUP_TABLE_CASES[operation]).max() == 0


def test_autocontrast_matches_pillow_within_one_level(subset_class, images):
    errors = compute_errors(
        subset_class, images, color.apply_autocontrast, lambda image, _: ImageOps.autocontrast(image), [0.0] * 6
    )
    assert errors.max() <= 1
    assert errors.mean() < 0.02


@pytest.mark.parametrize("operation", PILLOW_ENHANCERS)
def test_blend_operation_matches_pillow_within_one_level(subset_class, images, operation):
    def enhance_image(image, factor):
        enhancer = PILLOW_ENHANCERS[operation](image)
        base = np.asarray(enhancer.degenerate, np.float32)
        truncated = np.floor(base + np.float32(factor) * (np.asarray(image) - base)).clip(0, 255)
        assert np.abs(truncated - np.asarray(enhancer.enhance(factor))).max() <= 1
        return truncated

    errors = compute_errors(subset_class, images, operation, enhance_image, [0.34, 0.05, 0.7, 1.9, 0.95, 1.0])
    assert errors.max() <= (0 if subset_class is ImageSubset else 1)
    assert errors.mean() < 0.2


@pytest.mark.parametrize("operation", AFFINE_CASES)
def test_affine_operation_samples_the_same_pixels_as_pillow(subset_class, images, operation):
    reference, max_value = AFFINE_CASES[operation]
    values = [max_value * fraction for fraction in (4 / 30, -4 / 30, 0.93, -0.71, 0.37, 0)]
    is_mismatched = compute_errors(subset_class, images, operation, reference, values).any(axis=-1)
    assert is_mismatched.mean() <= (0 if subset_class is ImageSubset else 0.02)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_crop_padded_images_matches_numpy(subset_class, images, mode):
    def crop_padded_image(image, corner):
        padded = np.pad(image, [(3, 3), (3, 3), (0, 0)], mode)
        return padded[corner[1] :, corner[0] :][: image.height, : image.width]

    corners = [(0, 0), (6, 6), (3, 3), (1, 5), (6, 0), (2, 3)]
    operation = functools.partial(subset_class.crop_padded_images, padding=3, reflect=mode == "reflect")
    assert compute_errors(subset_class, images, operation, crop_padded_image, corners).max() == 0


@pytest.mark.parametrize(("horizontal", "reference"), [(True, ImageOps.mirror), (False, ImageOps.flip)])
def test_flip_images_matches_pillow_exactly(subset_class, images, horizontal, reference):
    errors = compute_errors(
        subset_class, images, lambda subset, _: subset.flip_images(horizontal), lambda image, _: reference(image), ROWS
    )
    assert errors.max() == 0


def test_resize_crops_matches_pillow_within_one_level(subset_class, images):
    def resize_crop(image, box):
        return image.crop(box).resize(image.size, Image.Resampling.BILINEAR)

    height, width = images.shape[1:3]
    boxes = [
        (0, 0, width, height),
        (1, 2, width - 1, height),
        (0, 0, 5, 4),
        (3, 3, 4, 4),
        (width - 6, height - 5, width, height),
        (2, 0, width, 7),
    ]
    assert compute_errors(subset_class, images, subset_class.resize_crops, resize_crop, boxes).max() <= 1


def test_fill_squares_clips_at_the_border(subset_class, images):
    def paste_square(image, square):
        side = round(square[0])
        left, top = int(square[1] * image.width) - side // 2, int(square[2] * image.height) - side // 2
        image.paste(Image.new("RGB", (side, side), (125, 123, 114)), (left, top))
        return image

    squares = [(4, 0.5, 0.5), (5.33, 0, 0), (16, 0.99, 0.2), (0, 0.5, 0.5), (300, 0.1, 0.9), (1, 0.7, 0.99)]
    errors = compute_errors(
        subset_class,
        images,
        lambda subset, values: fill_squares(subset, values[:, 0], values[:, 1:]),
        paste_square,
        squares,
    )
    assert errors.max() == 0
