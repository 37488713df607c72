import pytest
import timm
import torch


@pytest.fixture(scope="module")
def weights_path(tmp_path_factory):
    """A local weights file, named after its architecture."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "wrn_28_1.pth"
    torch.save(timm.create_model("wrn_28_1").state_dict(), path)
    return path
