"""Adds synthetic near-duplicates to a sample of real images, and measures how many of them `fit` detects.

    python benchmarks/near_duplicates.py data/plantdoc data/elpv --backbone resnet18.a1_in1k --image-size 64

Each argument holds class directories. `--sample 0` and `--sample 1` are disjoint; the detector's constants were chosen
on sample 0. Pairs of different source images that share a cluster are saved side by side in `--out`, for inspection.
`--whole` uses every image and adds no variants.
"""

import argparse
import io
import itertools
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance

from sawtk.datasets import Dataset
from sawtk.datasets.dataset import Split
from sawtk.datasets.near_duplicates import NearDuplicates
from sawtk.files.images.decode import decode_image
from sawtk.files.listings.listing import read_labeled_listing
from sawtk.models import Encoder
from sawtk.runtime.device import select_device_config
from sawtk.runtime.preparation import prepare_for_inference

VARIANT_KINDS = ("re-encoded", "resized", "exposure", "cropped", "five crops", "frames")
SOURCE_COUNT = 180
SOURCES_PER_KIND = 10

Sample = dict[str, np.ndarray]
"""The `pixels`, `features`, `labels`, `sources` (paths) and `kinds` of a set of images, with one row per image."""


def crop_image(image: Image.Image, fraction: float, x_offset: float, y_offset: float) -> Image.Image:
    """Crop `fraction` of the width and height. The offsets run from 0 (left, top) to 1 (right, bottom)."""
    width, height = (round(fraction * length) for length in image.size)
    left = round(x_offset * (image.width - width))
    top = round(y_offset * (image.height - height))
    return image.crop((left, top, left + width, top + height))


def make_variants(image: Image.Image, kind: str, rng: np.random.Generator) -> list[Image.Image]:
    """Return the images that replace one source image."""
    if kind == "re-encoded":
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=int(rng.integers(50, 91)))
        return [image, Image.open(buffer)]
    if kind == "resized":
        scale = rng.uniform(0.5, 0.8)
        return [image, image.resize((round(scale * image.width), round(scale * image.height)))]
    if kind == "exposure":
        return [image, ImageEnhance.Brightness(image).enhance(rng.choice([0.6, 0.75, 1.25, 1.4]))]
    if kind == "cropped":
        return [image, crop_image(image, rng.uniform(0.7, 0.95), *rng.random(2))]
    if kind == "five crops":
        fraction = rng.uniform(0.7, 0.9)
        return [crop_image(image, fraction, *offsets) for offsets in ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5))]
    frames = []
    for index in range(4):  # A simulated hand-held camera: translation, rotation and sensor noise.
        frame = crop_image(image.rotate(rng.uniform(-2, 2), Image.Resampling.BICUBIC), 0.85, 0.2 + index / 5, 0.5)
        noise = rng.normal(0, 3, (frame.height, frame.width, 3))
        frames.append(Image.fromarray((np.asarray(frame) + noise).clip(0, 255).astype(np.uint8)))
    return frames


def build_sample(directory: Path, sample_index: int, backbone: str, image_size: int, add_variants: bool) -> Sample:
    listing = read_labeled_listing(directory)
    rng = np.random.default_rng(sample_index)
    if add_variants:
        permutation = np.random.default_rng(0).permutation(len(listing.paths))
        source_indices = permutation[sample_index * SOURCE_COUNT :][:SOURCE_COUNT]
    else:
        source_indices = np.arange(len(listing.paths))
    source_kinds = itertools.chain(VARIANT_KINDS * SOURCES_PER_KIND if add_variants else (), itertools.repeat(""))
    rows = []
    for index, kind in zip(source_indices, source_kinds, strict=False):
        image = Image.open(listing.paths[index]).convert("RGB")
        for variant in make_variants(image, kind, rng) if kind else [image]:
            rows.append((decode_image(variant, image_size), listing.labels[index], listing.paths[index], kind))
    pixels, labels, sources, kinds = map(np.array, zip(*rows, strict=True))
    backbone_config = {"type": "TimmBackbone", "name": backbone, "pretrained": True}
    encoder = prepare_for_inference(
        Encoder(backbone_config, image_size, Dataset.mean, Dataset.std, frozen=True), select_device_config()
    )
    with torch.no_grad():
        batches = torch.from_numpy(pixels).to(encoder.mean.device).split(16)
        features = torch.cat([encoder(batch) for batch in batches]).cpu().numpy().astype(np.float16)
    return {"pixels": pixels, "features": features, "labels": labels, "sources": sources, "kinds": kinds}


def load_sample(
    directory: Path, sample_index: int, backbone: str, image_size: int, add_variants: bool, cache_dir: Path
) -> Sample:
    """Return the result of `build_sample`, which is cached in `cache_dir`."""
    path = cache_dir / f"{directory.name}-{sample_index}-{backbone}-{image_size}{'' if add_variants else '-whole'}.npz"
    if not path.exists():
        cache_dir.mkdir(parents=True, exist_ok=True)
        np.savez(path, **build_sample(directory, sample_index, backbone, image_size, add_variants))
    return dict(np.load(path))


def find_duplicates(sample: Sample, rows: np.ndarray) -> NearDuplicates:
    split = Split(rows, np.unique(sample["labels"][rows], return_inverse=True)[1])
    return NearDuplicates(sample["pixels"], split, torch.from_numpy(sample["features"]).__getitem__)


def measure_sample(sample: Sample, image_path: Path) -> list[str]:
    """Return the cells of one table row, and save the matches between different source images to `image_path`."""
    sources = sample["sources"]
    kinds = sample["kinds"]
    rows = np.arange(len(sources))
    start_time = time.process_time()
    duplicates = find_duplicates(sample, rows)
    milliseconds_per_image = 1000 * (time.process_time() - start_time) / len(rows)

    _, first_rows, source_indices = np.unique(sources, return_index=True, return_inverse=True)
    original_rows = first_rows[source_indices]
    clusters = duplicates.clusters
    is_variant = original_rows != rows
    is_detected = is_variant & (clusters == clusters[original_rows])
    table_cells = [f"{is_detected[kinds == kind].sum()}/{is_variant[kinds == kind].sum()}" for kind in VARIANT_KINDS]

    read_features = torch.from_numpy(sample["features"]).__getitem__
    pool_pairs = find_duplicates(sample, first_rows).match_pool(rows[is_variant], read_features)
    table_cells.append(f"{(original_rows[pool_pairs[:, 1]] == pool_pairs[:, 0]).sum()}/{is_variant.sum()}")

    cross_source_pairs = {(*sorted(sources[pair]),): pair for pair in duplicates.pairs if len(set(sources[pair])) == 2}
    if cross_source_pairs:
        columns = [np.vstack(sample["pixels"][pair]) for pair in cross_source_pairs.values()]
        Image.fromarray(np.hstack(columns)).save(image_path)
    return [*table_cells, str(len(cross_source_pairs)), f"{milliseconds_per_image:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--backbone", default="vit_small_patch14_dinov2.lvd142m")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--sample", type=int, default=1)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--out", type=Path, default="work_dirs/near_duplicates")
    arguments = parser.parse_args()
    options = arguments.sample, arguments.backbone, arguments.image_size, not arguments.whole
    print(" | ".join(["data", *VARIANT_KINDS, "in the pool", "cross-source pairs", "CPU ms per image"]))
    for directory in arguments.directories:
        sample = load_sample(directory, *options, arguments.out)
        image_path = arguments.out / f"{directory.name}-{'-'.join(map(str, options))}.png"
        print(" | ".join([directory.name, *measure_sample(sample, image_path)]), flush=True)


if __name__ == "__main__":
    main()
