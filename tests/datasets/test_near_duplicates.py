import io
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from sawtk.datasets import near_duplicates
from sawtk.datasets.dataset import Split
from sawtk.datasets.near_duplicates import NearDuplicates
from sawtk.datasets.pixel_matching import PixelMatcher


def make_texture(seed, width=96):
    noise = np.random.default_rng(seed).integers(40, 200, (16, width // 6, 3), np.uint8)
    return cv2.resize(noise, (width, 96), interpolation=cv2.INTER_CUBIC)


def encode_jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=50)
    return np.asarray(Image.open(buffer))


def add_noise(image, seed):
    return (image + np.random.default_rng(seed).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def add_object(image, left, seed=99, side=24):
    image = image.copy()
    image[36 : 36 + side, left : left + side] = make_texture(seed)[:side, :side]
    return image


def extract_features(images):
    thumbnails = np.array([cv2.resize(image / 255, (4, 4), interpolation=cv2.INTER_AREA).ravel() for image in images])
    return torch.from_numpy(thumbnails - thumbnails.mean(1, keepdims=True))


def find_duplicates(images, labels):
    split = Split(np.arange(len(labels)), np.array(labels))
    return NearDuplicates(np.array(images), split, extract_features(images).__getitem__)


VARIANTS = {
    "re-encoded": encode_jpeg,
    "resized": lambda image: cv2.resize(cv2.resize(image, (40, 40), interpolation=cv2.INTER_AREA), (96, 96)),
    "cropped": lambda image: cv2.resize(image[20:, :66], (96, 96)),
    "overexposed": lambda image: cv2.convertScaleAbs(image, alpha=1.5),
    "next frame": lambda image: add_noise(add_object(np.roll(image, 3, 1), 30), 0),
}


@pytest.mark.parametrize("make_variant", VARIANTS.values(), ids=VARIANTS)
def test_pixel_matcher_matches_a_variant_only_to_its_source(make_variant):
    images = np.array([*map(make_texture, range(8)), make_variant(make_texture(0))])
    matcher = PixelMatcher(images, np.arange(9))
    assert [row for row in range(8) if matcher.is_match(row, 8)] == [0]


def test_shared_background_is_not_a_near_duplicate():
    images = [add_noise(add_object(make_texture(50), 8 * index, index, 8), index) for index in range(10)]
    assert find_duplicates([*images, images[3] + 5], [0, 1] * 5 + [1]).pairs.tolist() == [[3, 10]]


def test_constant_images_are_not_near_duplicates():
    assert not len(
        find_duplicates([np.full((16, 16, 3), 30 * index, np.uint8) for index in range(6)], [0, 1] * 3).pairs
    )


def test_cluster_can_exceed_the_neighbor_count():
    sources = [make_texture(0), VARIANTS["cropped"](make_texture(0))]
    images = [add_noise(source, index) for source in sources for index in range(5)] + [*map(make_texture, range(1, 25))]
    angles = torch.tensor([0.0] * 5 + [0.1] * 5 + [1 + index / 6 for index in range(24)])
    features = torch.stack([angles.cos(), angles.sin()], 1)
    duplicates = NearDuplicates(np.array(images), Split(np.arange(34), np.arange(34) // 17), features.__getitem__)
    assert duplicates.clusters.tolist() == [0] * 10 + list(range(1, 25))


@pytest.fixture(scope="module")
def chained_duplicates():
    """Class 0 is 12 overlapping crops of one panorama, and a brighter copy of the first crop."""
    panorama = make_texture(0, 192)
    chain = [panorama[:, 3 * index : 3 * index + 96] for index in range(12)]
    return find_duplicates([*chain, chain[0] + 5, *map(make_texture, range(1, 14))], [0] * 13 + [1] * 13)


def test_cluster_that_covers_a_class_is_marked_as_chained(chained_duplicates):
    assert chained_duplicates.is_chained.tolist() == [True] * 13 + [False] * 13


def test_chain_retains_only_strict_matches(chained_duplicates):
    assert chained_duplicates.pairs.tolist() == [[0, 12]]


@pytest.fixture(scope="module")
def pool_match():
    """The result of `match_pool` for 6 labeled images and 220 pool images, of which the last 20 are copies of row 2."""
    images = [*map(make_texture, range(206)), *(add_noise(make_texture(2), index) for index in range(20))]
    with mock.patch.object(near_duplicates, "CHUNK_VALUES", 1000):
        duplicates = find_duplicates(images, [0, 1] * 3)
        with mock.patch.object(PixelMatcher, "is_match", autospec=True, side_effect=PixelMatcher.is_match) as is_match:
            pairs = duplicates.match_pool(np.arange(6, 226), extract_features(images).__getitem__)
    return SimpleNamespace(pairs=pairs, comparison_count=len(is_match.call_args_list))


def test_match_pool_finds_every_copy(pool_match):
    assert sorted(pool_match.pairs.tolist()) == [[2, row] for row in range(206, 226)]


def test_match_pool_bounds_the_failed_comparisons_per_labeled_image(pool_match):
    assert pool_match.comparison_count <= 20 + 6 * near_duplicates.NEIGHBOR_COUNT
