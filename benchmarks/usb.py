"""Times FixMatch+SAW in Microsoft's USB, with its own loop, loaders and config for CIFAR-10-LT.

    pip install --no-deps --target usb semilearn==0.3.2 && pip install scikit-learn
    PYTHONPATH=usb python benchmarks/usb.py

The last line of the output is JSON. USB requires a GPU, so on a CPU its CUDA calls are replaced with no-ops.
"""

import argparse
import importlib.abc
import importlib.machinery
import json
import sys
import tempfile
import types
from typing import Any
from unittest import mock

import numpy as np
import torch
import torchvision
from timing import StepTimer, StepTiming

from sawtk.datasets.benchmarks import CIFAR10
from sawtk.datasets.long_tail import ClassDistribution

USB_OPTIONS_BY_TOPIC: dict[str, dict[str, Any]] = {
    "method": {"algorithm": "fixmatch", "imb_algorithm": "saw", "hard_label": True, "T": 0.5, "p_cutoff": 0.95},
    "losses": {"ulb_loss_ratio": 1.0, "use_cat": True, "ema_m": 0.999},
    "network": {"net": "wrn_28_2", "use_pretrain": False, "pretrain_path": ""},
    "images": {"dataset": "cifar10", "num_classes": 10, "img_size": 32, "crop_ratio": 0.875, "data_dir": ""},
    "split": {"num_labels": 1500, "ulb_num_labels": 3000, "lb_imb_ratio": 100, "ulb_imb_ratio": 100},
    "pool": {"include_lb_to_ulb": False, "uratio": 2},
    "batches": {"batch_size": 64, "eval_batch_size": 256, "train_sampler": "RandomSampler", "seed": 0},
    "optimizer": {
        "optim": "SGD",
        "lr": 0.03,
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "layer_decay": 1.0,
        "clip_grad": 0,
    },
    "length": {"epoch": 256, "num_train_iter": 2**18, "num_eval_iter": 1024, "num_warmup_iter": 0},
    "output": {"num_log_iter": 256, "resume": False, "save_name": "usb", "use_wandb": False, "use_aim": False},
    "processes": {"distributed": False, "multiprocessing_distributed": False, "world_size": 1, "rank": 0, "gpu": 0},
}


class MockPackageImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Mocks the text, audio and logging packages that USB imports but does not use in this benchmark."""

    MOCKED_PACKAGES = ("aim", "progress", "ruamel", "skimage", "torchaudio", "transformers", "wandb")

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        is_mocked = name.split(".")[0] in self.MOCKED_PACKAGES
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_mocked else None

    def exec_module(self, module: types.ModuleType) -> None:
        module_mock = mock.MagicMock()
        module.__getattr__ = lambda name: getattr(module_mock, name)


def time_step(data_root: str, step_count: int, worker_count: int = 1, use_amp: bool = False) -> StepTiming:
    raw_dataset = CIFAR10(ClassDistribution(head=1), root=data_root).read_raw_dataset()

    def load_cifar10(_root: str, train: bool, **_: Any) -> types.SimpleNamespace:
        images, labels = raw_dataset.train if train else raw_dataset.test
        return types.SimpleNamespace(data=np.ascontiguousarray(images), targets=labels.tolist())

    torchvision.datasets.CIFAR10 = load_cifar10  # torchvision's class requires the original archive's checksums.
    sys.meta_path.insert(0, MockPackageImporter())
    if not torch.cuda.is_available():
        torch.Tensor.cuda = lambda self, *_, **__: self
        torch.nn.Module.cuda = lambda self, *_, **__: self
        torch.cuda.synchronize = mock.Mock()
        torch.cuda.Event = mock.Mock(**{"return_value.elapsed_time.return_value": 0.0})
    torch.backends.cudnn.benchmark = True
    from semilearn import get_net_builder
    from semilearn.core.hooks import Hook
    from semilearn.imb_algorithms import get_imb_algorithm

    options = {key: value for topic_options in USB_OPTIONS_BY_TOPIC.values() for key, value in topic_options.items()}
    with tempfile.TemporaryDirectory() as work_dir, StepTimer(step_count) as timer:
        arguments = argparse.Namespace(**options, num_workers=worker_count, amp=use_amp, save_dir=work_dir)
        algorithm = get_imb_algorithm(arguments, get_net_builder(arguments.net, False), None, None)
        algorithm.model.cuda()
        algorithm.ema_model.cuda()
        timer_hook = type("StepTimerHook", (Hook,), {"after_train_step": timer.record_step})()
        algorithm.register_hook(timer_hook, None, "LOWEST")
        algorithm.train()
    return timer.get_timing()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", default="data", help="the directory that holds CIFAR-10")
    parser.add_argument("--steps", type=int, default=8, help="the number of timed steps")
    parser.add_argument("--workers", type=int, default=1, help="USB's num_workers")
    parser.add_argument("--amp", action="store_true", help="use automatic mixed precision")
    arguments = parser.parse_args()
    print(json.dumps(time_step(arguments.root, arguments.steps, arguments.workers, arguments.amp)))


if __name__ == "__main__":
    main()
