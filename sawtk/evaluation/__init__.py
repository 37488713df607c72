"""Metrics and paired comparisons, computed from arrays of labels and predictions."""
