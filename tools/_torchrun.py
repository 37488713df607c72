"""Runs torchrun with OpenMMLab's environment variables, for dist_train.sh and dist_test.sh.

Usage: _torchrun.py NPROC SCRIPT [ARGS]
"""

import os
import socket
import sys
from pathlib import Path

from torch.distributed import run
from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError


def find_free_port() -> str:
    with socket.socket() as temp_socket:
        temp_socket.bind(("127.0.0.1", 0))
        return str(temp_socket.getsockname()[1])


def main() -> None:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from sawtk.runtime.signals import get_stop_signals, redirect_disconnected_output

    process_count, script_name, *script_arguments = sys.argv[1:]
    node_count = os.environ.get("NNODES", "1")
    options = {
        "nnodes": node_count,
        "node-rank": os.environ.get("NODE_RANK", "0"),
        "master-addr": os.environ.get("MASTER_ADDR", "127.0.0.1"),
        "master-port": os.environ.get("PORT") or (find_free_port() if node_count == "1" else "29500"),
        "nproc-per-node": process_count,
        # By default torchrun handles SIGHUP even under nohup, and does not forward the signals of schedulers.
        "signals-to-handle": ",".join(["SIGQUIT", *(stop_signal.name for stop_signal in get_stop_signals())]),
    }
    flags = [f"--{key}={value}" for key, value in options.items()]
    # The workers print their own errors, so torchrun's traceback is suppressed.
    try:
        run.run(run.parse_args([*flags, str(Path(__file__).parent / script_name), *script_arguments]))
    except ChildFailedError:
        sys.exit(1)
    except SignalException as error:
        redirect_disconnected_output()
        sys.exit(128 + error.sigval)


if __name__ == "__main__":
    main()
