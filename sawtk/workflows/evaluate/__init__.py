"""The steps of `sawtk evaluate`."""
