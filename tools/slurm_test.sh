#!/usr/bin/env bash
# Score under Slurm. Settings: GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS.
set -euo pipefail
source "$(dirname "$0")/_common.sh"

(($# >= 4)) || usage "PARTITION JOB_NAME CONFIG CHECKPOINT [arguments of tools/test.py]"
with_srun "$1" "$2" "$TOOLS/test.py" "${@:3}"
