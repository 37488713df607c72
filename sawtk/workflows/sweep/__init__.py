"""The steps of `sawtk.sweep`: planning and launching runs."""
