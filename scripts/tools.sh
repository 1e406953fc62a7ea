# shellcheck shell=bash
# Sourced by the other scripts: provides the programs that are missing.
#
# On Debian and Ubuntu, servers are unpacked into a cache folder and not installed. That needs no
# root, and it starts no system service, as installing them would.

if [ "$(id -u)" = 0 ]; then
  # Postgres then runs as `nobody`, who cannot enter root's home.
  tools=${EVENKEEL_TOOLS:-/var/cache/evenkeel}
else
  tools=${EVENKEEL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/evenkeel}
fi

have() {
  command -v "$1" >/dev/null
}

use_unpacked() {
  local folder
  PATH=$PATH:/usr/sbin
  [ -d "$tools/root" ] || return 0
  for folder in "$tools"/root/usr/lib/*-linux-gnu* "$tools"/root/lib/*-linux-gnu*; do
    [ ! -d "$folder" ] || export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  done
  for folder in "$tools"/root/usr/lib/postgresql/*/bin; do
    [ -x "$folder/initdb" ] || continue
    PATH=$tools/bin:$folder:$PATH
    # The psql line that the demo prints must work in a shell that has none of these settings.
    mkdir -p "$tools/bin"
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "${LD_LIBRARY_PATH:-}" "$folder/psql" \
      >"$tools/bin/psql"
    chmod +x "$tools/bin/psql"
  done
  PATH=$PATH:$tools/root/usr/lib/chromium:$tools/root/usr/bin:$tools/root/usr/sbin:$tools/root/bin
}

# Unpacks Debian packages, with those of their dependencies that this machine lacks.
unpack() (
  umask 022
  apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt")
  mkdir -p "$tools/apt/lists/partial" "$tools/apt/archives/partial" "$tools/root"
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "$@"
  for package in "$tools"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$tools/root"
    rm "$package"
  done
)

# provide DEBIAN_PACKAGES HOMEBREW_PACKAGES
provide() {
  echo "Fetching $1" >&2
  # shellcheck disable=SC2086 # Each argument is a list.
  if have apt-get; then
    unpack $1
    use_unpacked
  elif have brew; then
    brew install $2
  else
    echo "error: neither apt-get nor brew is here. Install $1, and run this again." >&2
    exit 1
  fi
}

# need PROGRAM DEBIAN_PACKAGES HOMEBREW_PACKAGES
need() {
  have "$1" || provide "$2" "$3"
}

# The same for a program that is no server and works best from its usual place: root installs it.
need_installed() {
  if ! have "$1" && have apt-get && [ "$(id -u)" = 0 ]; then
    apt-get -qq update
    # shellcheck disable=SC2086 # It is a list.
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends $2
  fi
  need "$@"
}

have_postgres() {
  [ -n "${EVENKEEL_POSTGRES_BIN:-}" ] || have initdb ||
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    compgen -G '/opt/homebrew/opt/postgresql@*/bin/initdb' >/dev/null ||
    compgen -G '/usr/local/opt/postgresql@*/bin/initdb' >/dev/null
}

need_servers() {
  have_postgres || provide postgresql postgresql@17
  need nats-server nats-server nats-server
  need pgrep procps proctools
}

use_unpacked
