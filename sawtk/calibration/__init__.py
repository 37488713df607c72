"""Turns a classifier's outputs into calibrated probabilities, an unknown score and a label, from held-out images."""
