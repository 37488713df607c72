#!/usr/bin/env bash
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: [NNODES= NODE_RANK= MASTER_ADDR= PORT=] $0 CONFIG NPROC [train.py's options]" >&2; exit 2; }
exec "${PYTHON:-python}" "$(dirname "$0")/_torchrun.py" "$2" train.py "$1" "${@:3}"
