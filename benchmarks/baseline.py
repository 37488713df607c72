"""Baselines for training, evaluation and prediction: eager float32 PyTorch with Pillow and a DataLoader."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path

import pil_views
import timm
import torch
from PIL import Image
from timing import StepTimer, StepTiming, time_call
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms

import sawtk.backbones  # noqa: F401 (registers wrn_28_2)
from sawtk.datasets.benchmarks import CIFAR10
from sawtk.datasets.long_tail import ClassDistribution


def _iter_batches(samples: list, make_views: Callable, batch_size: int) -> Iterator[list[torch.Tensor]]:
    """Return an iterator of random batches, each with one tensor `[N, 3, H, W]` per view from `make_views(sample)`."""

    def collate_views(batch_samples: list) -> list[torch.Tensor]:
        return [torch.stack(views) for views in zip(*map(make_views, batch_samples), strict=True)]

    sampler = RandomSampler(samples, replacement=True, num_samples=10**6)
    return iter(DataLoader(samples, batch_size, sampler=sampler, num_workers=1, collate_fn=collate_views))


def _time_fixmatch_step(
    model_name: str, labeled_batches: Iterator, unlabeled_batches: Iterator, step_count: int
) -> StepTiming:
    """Time FixMatch with an EMA model. As in sawtk, the weak view is forwarded without gradient."""
    model = timm.create_model(model_name, num_classes=10)
    ema_model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters(), 0.002)
    with StepTimer(step_count) as timer:
        for (images,), (weak_view, *strong_views) in zip(labeled_batches, unlabeled_batches, strict=True):
            with torch.no_grad():
                confidence, pseudo_labels = model(weak_view).softmax(1).max(1)
            labeled_logits, *strong_logits = model(torch.cat([images, *strong_views])).split(len(images))
            loss = F.cross_entropy(labeled_logits, torch.arange(len(images)) % 10)
            for logits in strong_logits:
                loss += (F.cross_entropy(logits, pseudo_labels, reduction="none") * (confidence > 0.95)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            for ema_parameter, parameter in zip(ema_model.parameters(), model.parameters(), strict=True):
                ema_parameter.data.lerp_(parameter.data, 0.001)
            timer.record_step()
    return timer.get_timing()


def time_cifar_step(data_root: str, step_count: int) -> StepTiming:
    """Time a step of the SAW authors' recipe."""

    def make_unlabeled_views(image: Image.Image) -> list[torch.Tensor]:
        return [pil_views.make_weak_view(image), pil_views.make_strong_view(image), pil_views.make_strong_view(image)]

    splits = CIFAR10(ClassDistribution(head=500), root=data_root).load()
    images = [Image.fromarray(pixels) for pixels in splits.images[:]]
    labeled_batches = _iter_batches(images, lambda image: [pil_views.make_weak_view(image)], 64)
    unlabeled_batches = _iter_batches(images, make_unlabeled_views, 64)
    return _time_fixmatch_step("wrn_28_2", labeled_batches, unlabeled_batches, step_count)


def time_image_files_step(image_directory: str, step_count: int) -> StepTiming:
    """Time a step of the recipe in examples/own_images.py."""
    crop_and_flip = transforms.Compose([transforms.RandomResizedCrop(224, (0.7, 1)), transforms.RandomHorizontalFlip()])
    rand_augment = transforms.RandAugment(2)
    to_tensor = transforms.ToTensor()

    def make_labeled_views(path: Path) -> list[torch.Tensor]:
        return [to_tensor(crop_and_flip(Image.open(path).convert("RGB")))]

    def make_unlabeled_views(path: Path) -> list[torch.Tensor]:
        image = Image.open(path).convert("RGB")
        return [to_tensor(crop_and_flip(image)), to_tensor(rand_augment(crop_and_flip(image)))]

    paths = sorted(Path(image_directory).rglob("*.jpg"))
    labeled_batches = _iter_batches(paths, make_labeled_views, 32)
    unlabeled_batches = _iter_batches(paths, make_unlabeled_views, 32)
    return _time_fixmatch_step("resnet18", labeled_batches, unlabeled_batches, step_count)


def time_evaluation(image_count: int) -> float:
    model = timm.create_model("wrn_28_2").eval()
    images = torch.randn(image_count, 3, 32, 32)
    with torch.no_grad():
        return time_call(lambda: [model(batch) for batch in images.split(256)], 2)


def time_prediction(image_directory: str) -> float:
    model = timm.create_model("resnet18", num_classes=2).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    paths = sorted(Path(image_directory).glob("*/*"))

    @torch.no_grad()
    def predict_files() -> None:
        for start in range(0, len(paths), 16):
            model(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths[start : start + 16]]))

    return time_call(predict_files, 2)
