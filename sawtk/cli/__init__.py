"""The `sawtk` command. Each module adds one subcommand, which imports `sawtk.apis` only when it runs."""
