#!/usr/bin/env bash
# Starts one task per GPU. With --resume, a requeued job continues from its checkpoint.
set -euo pipefail
[ $# -ge 4 ] || { echo "usage: [GPUS= GPUS_PER_NODE= CPUS_PER_TASK= SRUN_ARGS=] $0 PARTITION JOB_NAME CONFIG WORK_DIR [train.py's options]" >&2; exit 2; }
GPUS=${GPUS:-8}
GPUS_PER_NODE=${GPUS_PER_NODE:-$((GPUS < 8 ? GPUS : 8))}
read -ra srun_options <<< "${SRUN_ARGS:-}"
# A GPU request in SRUN_ARGS, such as --gpus-per-task=1, replaces the default one.
[[ ${SRUN_ARGS:-} =~ --(gpus|gres[=\ ]+gpu) ]] || srun_options=("--gres=gpu:$GPUS_PER_NODE" ${srun_options[@]+"${srun_options[@]}"})
exec srun --partition="$1" --job-name="$2" --ntasks="$GPUS" \
    --ntasks-per-node="$GPUS_PER_NODE" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
    ${srun_options[@]+"${srun_options[@]}"} \
    "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "$3" --work-dir="$4" --launcher=slurm "${@:5}"
