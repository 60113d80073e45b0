# shellcheck shell=bash
# Shared by the trials: a scratch folder, certificates, and an end to whatever they started.
set -euo pipefail

cluster=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
servers=()
namespaces=()

finish() {
    for ((i = ${#servers[@]} - 1; i >= 0; i--)); do
        if kill "${servers[i]}" 2>/dev/null; then wait "${servers[i]}" || true; fi
    done
    for name in "${namespaces[@]}"; do ip netns delete "$name"; done
    rm -rf "$work"
}
trap finish EXIT

serve() { # COMMAND...
    "$@" >>"${LOG:-$work/servers.log}" 2>&1 &
    servers+=($!)
}

add_namespace() { # NAME
    ip netns add "$1"
    namespaces+=("$1")
    ip -n "$1" link set lo up
}

retry() { # COMMAND...
    for _ in $(seq 120); do
        "$@" >/dev/null 2>&1 && return
        sleep 1
    done
    tail -n 30 "${LOG:-$work/servers.log}" >&2
    return 1
}

compare() { # LABELS.parquet LABELS.parquet
    python - "$@" <<'PYTHON'
import sys

import pandas as pd

found, expected = map(pd.read_parquet, sys.argv[1:])
differing = (found["label"] != expected["label"]).sum()
gap = (found["score"] - expected["score"]).abs().max()
print(f"{differing:,} of {len(found):,} labels differ from the reference run's; scores by at most {gap:.1g}")
sys.exit(int(differing > 0))
PYTHON
}

cd "$work"
"$cluster/make-certificates.sh" tls >/dev/null
export DASK_CONFIG=$work/tls/dask.yaml
