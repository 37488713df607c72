import pytest
import torch
import toy

from sawtk.datasets import ImageSource
from sawtk.registry import DATASETS


@pytest.fixture(scope="module")
def source():
    dataset = DATASETS.build(toy.make_config()["data"])
    return ImageSource(dataset, dataset.load(), torch.device("cpu"))
