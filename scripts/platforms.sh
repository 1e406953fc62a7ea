# shellcheck shell=bash
# Sourced by test-platforms and bench-hpa: provides the real platforms, and runs a program beside
# them in namespaces of its own.

# shellcheck source=scripts/tools.sh
. scripts/tools.sh

fail() {
  echo "error: $*" >&2
  exit 1
}

need_platforms() {
  [ "$(uname -s)" = Linux ] || fail "this needs Linux namespaces"
  [ "$(id -u)" = 0 ] || fail "this needs root, as Nomad's client does"
  need_servers
  need prometheus prometheus prometheus
  need openssl openssl openssl
  need ip iproute2 iproute2
  need unshare util-linux util-linux
  if [ ! -e "$tools/platforms/complete" ]; then
    have micromamba || fail "install micromamba, which fetches Nomad, Kubernetes and RabbitMQ from conda-forge"
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/platforms" \
      --override-channels --channel conda-forge nomad=1.11.3 kubernetes-server=1.34.3 etcd rabbitmq-server
    touch "$tools/platforms/complete"
  fi
  export EVENKEEL_PLATFORMS=$tools/platforms/bin
  need_sources
}

# What the sources of metrics and AWS are tested on: Valkey, librdkafka's mock cluster, moto,
# OpenTelemetry's SDK and Celery.
need_sources() {
  if [ ! -e "$tools/sources/complete" ]; then
    have micromamba || fail "install micromamba, which fetches Valkey and librdkafka from conda-forge"
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/sources" \
      --override-channels --channel conda-forge valkey-server=9.1.0 librdkafka=2.14.1 python=3.12 pip
    touch "$tools/sources/complete"
  fi
  local packages=(
    'moto[sqs,iam,autoscaling,ec2]==5.2.7' flask flask-cors 'celery[redis]'
    opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.2
  )
  # The marker holds the list, so that a changed one is installed.
  if [ "$(cat "$tools/sources/complete")" != "${packages[*]}" ]; then
    "$tools/sources/bin/python" -m pip install --quiet --root-user-action ignore "${packages[@]}"
    echo "${packages[*]}" >"$tools/sources/complete"
  fi
  export EVENKEEL_SOURCES=$tools/sources
}

# Runs a command with loopback as its only network. Whatever it leaves running ends with it.
isolated() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --net --mount --pid --fork --kill-child --mount-proc \
    sh -c 'ip link set lo up && "$@"; exit $?' isolated "$@"
}
