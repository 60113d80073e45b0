#!/bin/sh
# Make a private certificate authority, a certificate for each role, and the Dask configuration
# that uses them. Whoever holds one of the keys can run code on the cluster.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: $0 NEW_FOLDER" >&2
    exit 2
fi
umask 077
mkdir -- "$1" # Fails if the folder exists, so that keys in use are never replaced.
cd -- "$1"

certify() { # NAME [OPENSSL OPTION]...
    name=$1
    shift
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
    openssl req -config /dev/null -x509 -days "${DAYS:-365}" -subj "/CN=dtmpm $name" \
        -key "$name.key" -out "$name.pem" "$@"
}

certify ca -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    certify "$role" -CA ca.pem -CAkey ca.key -addext extendedKeyUsage=serverAuth,clientAuth
done
rm ca.key # Nobody can sign another certificate. To renew, make a new folder.

folder=$(pwd | sed "s/'/''/g")
cat >dask.yaml <<YAML
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: '$folder/ca.pem'
      scheduler: {cert: '$folder/scheduler.pem', key: '$folder/scheduler.key'}
      worker: {cert: '$folder/worker.pem', key: '$folder/worker.key'}
      client: {cert: '$folder/client.pem', key: '$folder/client.key'}
YAML
echo "Set DASK_CONFIG to $PWD/dask.yaml for the scheduler, the workers and dtmpm."
