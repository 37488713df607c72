"""Fits the classification heads in closed form, before the first step."""

import dataclasses

import numpy as np
import torch
from mmengine.hooks import Hook
from torch import Tensor

from sawtk import collectives
from sawtk.datasets.folds import sample_stratified
from sawtk.engine.runner import Runner
from sawtk.inference.evaluator import get_batch_size
from sawtk.models.encoder import use_eval_mode
from sawtk.probes.fitting import fit_split_probe
from sawtk.registry import HOOKS

INITIAL_SAMPLE_SIZE = 1000
"""The number of labeled images that are embedded for a head that training continues from."""


@HOOKS.register_module()
class ProbeHook(Hook):
    """Sets the main head to a calibrated ridge regression on the backbone's initial features.

    With `train_cfg.iters_per_epoch=0` that is the final model. Otherwise training starts from it, so that the gradients
    of a random head do not distort the backbone. The logits assume a uniform class prior.

    Args:
        use_pool: Also fit the head to pseudo-labels of the unlabeled images.
    """

    priority = "HIGH"

    def __init__(self, use_pool: bool = False) -> None:
        self.use_pool = use_pool

    def before_train(self, runner: Runner) -> None:
        if runner.resumed:
            return
        source, algorithm = runner.source, runner.model
        encoder = algorithm.network.encoder
        batch_size = get_batch_size(source.example_input.numel(), source.device)

        def read_features(rows: np.ndarray) -> Tensor:
            batches = np.split(rows, range(batch_size, len(rows), batch_size))
            return torch.cat([encoder(source.load_plain_inputs(batch)) for batch in batches])

        splits = source.splits
        if runner.max_iters and not source.uses_cached_features:
            labeled = splits.labeled[sample_stratified(splits.labeled.labels, INITIAL_SAMPLE_SIZE)]
            splits = dataclasses.replace(splits, labeled=labeled)
        with use_eval_mode(encoder):
            head = fit_split_probe(splits, read_features, encoder.block_sizes, self.use_pool).build_head()
        # The processes may round differently, and only their gradients are synchronized later.
        state = collectives.broadcast_object({name: tensor.cpu() for name, tensor in head._asdict().items()})
        for network in (algorithm.network, algorithm.ema.network):
            network.heads["main"].load_state_dict(state)
