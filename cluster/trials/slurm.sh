#!/bin/bash
# A fit through cluster/slurm.py and a one-node Slurm of its own, in a network namespace that has only
# loopback. Needs root, iproute2, dask-jobqueue, and Debian's slurmctld, slurmd, slurm-client and munge.
# shellcheck source=cluster/trials/common.sh
. "$(dirname "$0")/common.sh"

add_namespace "dtmpm-$$"
inside=(ip netns exec "dtmpm-$$")
"${inside[@]}" ip address add 127.0.0.2/8 dev lo # Slurm's resolver wants an address besides 127.0.0.1.

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$work/munge.socket
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmdParameters=config_overrides
JobCompType=jobcomp/filetxt
JobCompLoc=$work/jobs.txt
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=trial Nodes=ALL Default=YES State=UP
CONF
echo CgroupPlugin=cgroup/v1 >cgroup.conf # Unused, but left to choose, slurmd looks for the real ones.
chmod 711 "$work" # munged insists that its socket can be reached.
mkdir state spool
mungekey --create --keyfile munge.key
serve "${inside[@]}" munged --foreground --socket "$work/munge.socket" --key-file "$work/munge.key" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed"
retry test -S munge.socket
serve "${inside[@]}" slurmctld -D
serve "${inside[@]}" slurmd -D
retry "${inside[@]}" sh -c 'sinfo --noheader --format %t | grep -x idle'

dtmpm demo --rows 500000 --out alone --workers 1 >/dev/null
dtmpm fit alone/store --out alone/tmpm --method tmpm >/dev/null
dtmpm export alone/tmpm --out expected.parquet

"${inside[@]}" python "$cluster/slurm.py" --jobs 2 --memory 2GB --wait 180 -- fit alone/store --out run --method tmpm
dtmpm export run --out found.parquet
compare found.parquet expected.parquet
# shellcheck disable=SC2016 # The inner shell expands this.
retry "${inside[@]}" sh -c 'jobs=$(squeue --noheader) && test -z "$jobs"'
echo "$(sinfo --version) ran $(wc -l <jobs.txt) jobs, and its queue is empty again."
