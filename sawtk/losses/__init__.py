"""Loss functions for algorithms and balancers."""
