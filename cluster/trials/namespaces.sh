#!/bin/bash
# A scheduler, two workers, the driver and S3 as five hosts: network namespaces on a private bridge,
# each with an empty folder of its own at one path. Needs root, iproute2 and the test extra.
# shellcheck source=cluster/trials/common.sh
. "$(dirname "$0")/common.sh"

net=192.0.2 prefix=dtmpm-$$
add_namespace "$prefix"
ip -n "$prefix" link add switch up type bridge
for host in 1 2 3 4 5; do
    add_namespace "$prefix-$host"
    ip -n "$prefix" link add "port$host" up master switch type veth peer name eth0 netns "$prefix-$host"
    ip -n "$prefix-$host" address add "$net.$host/24" dev eth0
    ip -n "$prefix-$host" link set eth0 up
done

mkdir own
become() { # HOST COMMAND...
    local host=$1
    shift
    # shellcheck disable=SC2016 # The inner shell expands these.
    exec ip netns exec "$prefix-$host" env LISTEN="$net.$host" TMPDIR="$work/own" \
        sh -c 'mount -t tmpfs own "$TMPDIR" && cd "$TMPDIR" && exec "$@"' sh "$@"
}
driver() { (become 5 "$@"); }

unset "${!AWS_@}"
export AWS_ENDPOINT_URL=http://$net.1:5000 AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy
export AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true NO_PROXY=$net.1
scheduler=tls://$net.2:8786
serve become 1 moto_server --host "$net.1" --port 5000
serve become 2 "$cluster/start.sh" scheduler
for host in 3 4; do serve become "$host" "$cluster/start.sh" worker "$scheduler" --nworkers 1; done
retry driver python -c "import s3fs; s3fs.S3FileSystem().mkdir('trial')"
retry driver python -c "import distributed; distributed.Client('$scheduler').wait_for_workers(2, 60)"

dtmpm demo --rows 500000 --out alone --workers 1 >/dev/null
dtmpm fit alone/store --out alone/tmpm --method tmpm >/dev/null
dtmpm export alone/tmpm --out expected.parquet

driver dtmpm demo --rows 500000 --out s3://trial/demo --scheduler "$scheduler"
driver dtmpm fit s3://trial/demo/store --out s3://trial/run --method tmpm --scheduler "$scheduler"
driver dtmpm export s3://trial/run --out "$work/found.parquet" --scheduler "$scheduler"
compare found.parquet expected.parquet
for host in 2 3 4 5; do
    echo "$net.$host received $(($(ip netns exec "$prefix-$host" cat /sys/class/net/eth0/statistics/rx_bytes) / 10 ** 6)) MB"
done

echo "A store in the driver's own folder must be refused:"
refusal=$(driver sh -c "cp -r '$work/alone/store' . && dtmpm fit store --out s3://trial/no --scheduler $scheduler" 2>&1) && exit 1
grep "cannot see" <<<"$refusal"
