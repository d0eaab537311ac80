#!/usr/bin/env bash
# Train with N processes on this machine. Several machines: set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail
source "$(dirname "$0")/_common.sh"

[[ ${2:-} =~ ^[1-9][0-9]*$ ]] || usage "CONFIG N [arguments of tools/train.py]"
with_torchrun "$2" "$TOOLS/train.py" "$1" "${@:3}"
