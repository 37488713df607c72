"""The runner, the training loop, the training step and the optimizers."""
