#!/bin/sh
# Start a scheduler, or this machine's workers, with mutual TLS. Further options go to Dask.
# LISTEN is the address of this machine that the others reach; by default they cannot.
set -eu

# -1 is a worker for each core that affinity and cgroups allow. Dask divides the memory by that number too.
case ${1:-} in
scheduler) defaults="" ;;
worker) defaults="--nworkers=-1 --nthreads 1 --death-timeout 60" ;;
*)
    echo "usage: [LISTEN=ADDRESS] $0 scheduler|worker [DASK OPTION]..." >&2
    exit 2
    ;;
esac
role=$1
shift

if [ ! -r "${DASK_CONFIG:-}" ]; then
    echo "Set DASK_CONFIG to the dask.yaml that make-certificates.sh wrote." >&2
    exit 2
fi
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# Under Dask's own allocator settings, every large temporary array costs fresh pages.
export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432

# TLS does not cover Dask's HTTP pages, so they stay on loopback.
# shellcheck disable=SC2086 # $defaults is a list of words.
exec dask "$role" --protocol tls --host "${LISTEN:-127.0.0.1}" \
    --no-dashboard --dashboard-address 127.0.0.1:0 $defaults "$@"
