#!/bin/bash
# Fit a store several times larger than the workers' memory limits together. Needs Linux and 5 GB of disk.
# shellcheck source=cluster/trials/common.sh
. "$(dirname "$0")/common.sh"

rows=${ROWS:-9000000} limit=${LIMIT:-500MB}
serve "$cluster/start.sh" scheduler --port 0 --scheduler-file scheduler.json
serve "$cluster/start.sh" worker --scheduler-file scheduler.json --nworkers 2 --memory-limit "$limit"
python "$cluster/trials/memory.py" "$rows"
for method in tmpm auto; do
    dtmpm fit store --out "$method-free" --method "$method" --workers 1 >/dev/null
    for run in "$method" "$method-free"; do dtmpm export "$run" --out "$run.parquet" --scheduler scheduler.json >/dev/null; done
    compare "$method.parquet" "$method-free.parquet"
done
