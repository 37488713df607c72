"""Runs `sawtk test` with the package in this checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from sawtk.cli.main import main

    main(["test", *sys.argv[1:]])
