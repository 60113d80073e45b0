"""Run one dtmpm command on workers that Slurm starts, and release them when it ends.

    python cluster/slurm.py --jobs 8 --cores 16 --memory 32GB --interface ib0 -- fit STORE --out RUN

The queue, account and wall time come from the `jobqueue.slurm` section of Dask's configuration.
"""

import argparse
import signal
import subprocess
import sys

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client, Security


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1, help="Slurm jobs to submit")
    parser.add_argument("--cores", type=int, default=1, help="cores, and so workers, in each job")
    parser.add_argument("--memory", default="2GB", help="memory of each job")
    parser.add_argument("--interface", default="lo", help="the network interface that the nodes share")
    parser.add_argument("--wait", type=float, default=3600, help="seconds to wait for the first job")
    parser.add_argument("--dry-run", action="store_true", help="print the job script and submit nothing")
    parser.add_argument("command", nargs="+", help="dtmpm's arguments, after --")
    options = parser.parse_args(arguments)
    if not dask.config.get("distributed.comm.tls.ca-file"):
        parser.error("set DASK_CONFIG to the dask.yaml that make-certificates.sh wrote")
    return options


def open_cluster(options):
    return SLURMCluster(
        job_name="dtmpm",
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        interface=options.interface,
        security=Security(require_encryption=True),
        # TLS does not cover Dask's HTTP pages, so they stay on loopback.
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        # Under Dask's own allocator settings, every large temporary array costs fresh pages.
        job_script_prologue=[
            *dask.config.get("jobqueue.slurm.job-script-prologue"),
            "export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432",
        ],
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


def main(arguments=None):
    options = parse(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding cancels the jobs.
    with open_cluster(options) as cluster:
        if options.dry_run:
            print(cluster.job_script())
            return 0
        cluster.scale(jobs=options.jobs)
        try:
            with Client(cluster) as client:
                client.wait_for_workers(1, timeout=options.wait)
        except TimeoutError:
            print(f"No job started within {options.wait:g} s. See squeue, or raise --wait.", file=sys.stderr)
            return 1
        command = [sys.executable, "-m", "dtmpm", *options.command, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command) as job:
            try:
                return job.wait()
            except KeyboardInterrupt:
                job.terminate()  # dtmpm leaves a run that --resume can finish.
                return job.wait()


if __name__ == "__main__":
    sys.exit(main())
