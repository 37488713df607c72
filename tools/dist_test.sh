#!/usr/bin/env bash
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: [NNODES= NODE_RANK= MASTER_ADDR= PORT=] $0 CONFIG CHECKPOINT NPROC [test.py's options]" >&2; exit 2; }
exec "${PYTHON:-python}" "$(dirname "$0")/_torchrun.py" "$3" test.py "$1" "$2" "${@:4}"
