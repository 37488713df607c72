"""Multi-step procedures behind the entry points in `sawtk.apis`."""
