"""Times `sawtk fit` with 10,000 and 100,000 unlabeled files, and reports its peak memory.

The backbone is ResNet-18 at 32 px, which maximizes the relative cost of files, caches and tables.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def write_images(directory: Path, image_count: int, rng: np.random.Generator) -> None:
    directory.mkdir(parents=True)
    for index in range(image_count):
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(directory / f"{index}.bmp")


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temp_directory:
        for class_name in "abc":
            write_images(Path(temp_directory, "labeled", class_name), 30, rng)
        for pool_count, added_count in ((10_000, 10_000), (100_000, 90_000)):
            write_images(Path(temp_directory, "pool", str(pool_count)), added_count, rng)
            command = [sys.executable, "-m", "sawtk", "fit", "--labeled", "labeled", "--unlabeled", "pool"]
            command += ["--work-dir", f"fit{pool_count}", "--backbone", "resnet18.a1_in1k", "--image-size", "32"]
            start_time = time.perf_counter()
            subprocess.run(command, cwd=temp_directory, check=True, capture_output=True)
            peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
            print(f"{pool_count} files: {time.perf_counter() - start_time:.0f} s, peak {peak_gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
