"""A small step with known values, for testing a balancer's formulas. The majority class is not class 0."""

import torch
import toy
from torch.nn import functional as F

from sawtk.balancers import LoopContext, PseudoLabels, StepContext
from sawtk.models import Network
from sawtk.registry import BALANCERS
from sawtk.structures import DataInfo

INFO = DataInfo(("a", "b", "c"), (30, 60, 10), pool_size=200, labeled_in_pool=100, labeled_batch=2, unlabeled_batch=4)
PRIOR = torch.tensor([0.3, 0.6, 0.1])
PROBS = torch.tensor([[0.02, 0.97, 0.01], [0.5, 0.3, 0.2], [0.1, 0.2, 0.7], [0.01, 0.01, 0.98]])
MASKED_SOFT_COUNTS = PROBS[0] + PROBS[3]


def build_balancer_and_step(type_name, progress=0.5, stage_length=1e9, **options):
    """Return a balancer and a step. The inputs are three cached features, and every head is the identity."""
    balancer = BALANCERS.build(dict(type=type_name, **options), info=INFO)
    balancer.init_feature_buffers(3)
    network = Network(toy.build_encoder(type="toy_net", width=3), 3, balancer.heads)
    for head in network.heads.values():
        head.weight.data = torch.eye(3)
        head.bias.data = torch.zeros(3)
    batch = {
        "labeled": torch.tensor([[1.0, 0, 0], [0, 1, 2]]),
        "labels": torch.tensor([0, 2]),
        "weak": PROBS.log(),
        "strong": torch.tensor([[0.0, 1, 0], [2, 0, 1], [1, 1, 0], [0, 1, 3]]),
        "indices": torch.tensor([5, 6, 7, 150]),
    }
    step = StepContext(batch, network, network, torch.tensor(progress), torch.tensor(stage_length), ("strong",))
    step.pseudo_labels = PseudoLabels(PROBS.log(), PROBS.log(), PROBS, PROBS, PROBS, torch.tensor([1.0, 0, 0, 1]))
    return balancer, step


def create_loop_context(step, steps_done=100, predictions=None, count_predictions=None):
    networks = step.network, step.teacher
    return LoopContext(steps_done, 8600, float(step.progress), *networks, lambda: predictions, count_predictions)


def compute_row_losses(logits, targets):
    return F.cross_entropy(logits, targets, reduction="none")
