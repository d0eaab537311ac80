#!/usr/bin/env bash
# Train under Slurm. Settings: GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS.
set -euo pipefail
source "$(dirname "$0")/_common.sh"

(($# >= 3)) || usage "PARTITION JOB_NAME CONFIG [arguments of tools/train.py]"
with_srun "$1" "$2" "$TOOLS/train.py" "${@:3}"
