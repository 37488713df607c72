"""The steps of `sawtk.fit`: inputs, candidates, cross-validation and results."""
