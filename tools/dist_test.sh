#!/usr/bin/env bash
# Score with N processes on this machine. Several machines: set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail
source "$(dirname "$0")/_common.sh"

[[ ${3:-} =~ ^[1-9][0-9]*$ ]] || usage "CONFIG CHECKPOINT N [arguments of tools/test.py]"
with_torchrun "$3" "$TOOLS/test.py" "$1" "$2" "${@:4}"
