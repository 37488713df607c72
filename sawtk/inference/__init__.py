"""Applies a trained model: probabilities, evaluation, cached features and sample selection."""
