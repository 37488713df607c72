"""Times sawtk's batched augmentation against torchvision's per-image PIL transforms, on one thread.

Neither converts or normalizes its images. Run `python benchmarks/augmentation.py`.
"""

import time
from collections.abc import Callable

import cv2
import numpy as np
import torch
from PIL import Image
from timing import Comparison
from torchvision import transforms

from sawtk.randomness import SampleRNG
from sawtk.transforms import Compose

REPEAT_COUNT = 7


def _make_images(image_count: int, image_size: int) -> np.ndarray:
    """Return smooth random uint8 images `[N, H, W, 3]`. Per-pixel noise would have unrealistically flat histograms."""
    coarse_images = np.random.default_rng(0).integers(0, 256, (image_count, 8, 8, 3), dtype=np.uint8)
    return np.stack([cv2.resize(image, (image_size, image_size)) for image in coarse_images])


def _compare_transforms(
    name: str, baseline_transform: Callable, transform_configs: list[dict], batch_size: int, image_size: int
) -> Comparison:
    """Return the median CPU seconds per batch. The implementations alternate, so that system load affects both."""
    images = _make_images(batch_size, image_size)
    pil_images = [Image.fromarray(image) for image in images]
    batch = torch.from_numpy(images)
    sawtk_transform = Compose(transform_configs)
    durations = []
    for seed in range(REPEAT_COUNT):
        baseline_start_time = time.process_time()
        for pil_image in pil_images:
            baseline_transform(pil_image)
        sawtk_start_time = time.process_time()
        sawtk_transform(batch, SampleRNG(seed, np.arange(batch_size)))
        durations.append((sawtk_start_time - baseline_start_time, time.process_time() - sawtk_start_time))
    return Comparison(f"{name}, {batch_size} images of {image_size} px", *np.median(durations, axis=0).tolist())


def compare_augmentations() -> list[Comparison]:
    strong_transform = transforms.RandAugment(num_ops=3)
    weak_transform = transforms.Compose([transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()])
    cases = [("Crop and flip", weak_transform, [{"type": "RandomCrop"}, {"type": "RandomFlip"}], 512, 32)]
    for policy in ("fixmatch", "saw"):
        transform_configs = [{"type": "RandAugment", "policy": policy}]
        for batch_size, image_size in ((64, 32), (512, 32), (64, 224)):
            cases.append((f"RandAugment '{policy}'", strong_transform, transform_configs, batch_size, image_size))
    torch_thread_count = torch.get_num_threads()
    opencv_thread_count = cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        return [_compare_transforms(*case) for case in cases]
    finally:
        torch.set_num_threads(torch_thread_count)
        cv2.setNumThreads(opencv_thread_count)


def main() -> None:
    print("Per batch, torchvision -> sawtk")
    for label, baseline_seconds, sawtk_seconds in compare_augmentations():
        speedup = baseline_seconds / sawtk_seconds
        print(f"{label:48} {baseline_seconds * 1e3:6.1f} ms -> {sawtk_seconds * 1e3:5.1f} ms: {speedup:4.1f}x")


if __name__ == "__main__":
    main()
