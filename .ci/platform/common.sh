# What the scripts for emulated platforms share. It gives $work, a folder that ORTINTROSPECT_KEEP may name.
export ORT_DISABLE_TELEMETRY=1 PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
unset PYTHONDONTWRITEBYTECODE
work=$(realpath -m "${ORTINTROSPECT_KEEP:-$(mktemp -d)}")
mkdir -p "$work"

step() { printf '\n== %s: %s (at %d s)\n' "${0##*/}" "$1" "$SECONDS"; }

clean_up() {
  kill $(jobs -p) 2>/dev/null || true
  [ -n "${ORTINTROSPECT_KEEP-}" ] || rm -rf "$work"
}
trap clean_up EXIT

# Usage: need COMMAND PACKAGE...
need() {
  if command -v "$1" >/dev/null; then return; fi
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Install ${*:2}." >&2
    exit 1
  fi
  # The lock lets two platforms be tested at once.
  DEBIAN_FRONTEND=noninteractive flock /var/lib/apt \
    sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"' - "${@:2}" >/dev/null
}

# Sets $host to a Python with the package and its `test` extra: the one on PATH, or a new one.
find_host() {
  host=$(command -v python3)
  if "$host" -c 'import ortintrospect, rattler, onnxruntime_extensions, xdist' 2>/dev/null; then return; fi
  step "The package for Linux x86-64"
  "$host" -m venv "$work/host"
  host=$work/host/bin/python
  "$host" -m pip install --no-compile ".[test]"
}
