#!/usr/bin/env bash
# Starts a daemon, checks a sort, a scan and a reduce through it, and stops it.
# Needs gpuprimd and gpuprim on PATH, as ./dev demo arranges.
set -euo pipefail

exec {daemon_output}< <(exec gpuprimd --listen 127.0.0.1:0 --host-threshold 0)
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon" || true' EXIT

if ! read -r -u "$daemon_output" line || [[ $line != "listening on "* ]]; then
  echo "demo: gpuprimd did not start" >&2
  exit 1
fi
export GPUPRIM_SERVER=${line#listening on }
backend=$(gpuprim config --json | sed -n 's/.*"backend": *"\([a-z]*\)".*/\1/p')
echo "gpuprimd is listening on $GPUPRIM_SERVER with the $backend back end."

# check EXPECTED COMMAND: shows the command and its output, which must be EXPECTED.
check() {
  local found
  printf '\n$ %s\n' "$2"
  found=$(eval "$2" | paste -s -d ' ')
  echo "$found"
  if [[ $found != "$1" ]]; then
    echo "demo: expected $1" >&2
    exit 1
  fi
}

check '-inf -1 2.5 3 nan' 'echo 3 nan -1 2.5 -inf | gpuprim sort -'
check '1 3 6 10 15' 'echo 1 2 3 4 5 | gpuprim scan sum -'
check $((1000000 * 1000001 / 2)) 'seq 1000000 | gpuprim reduce sum -'

printf '\nAll three results are right, computed by the %s back end.\n' "$backend"
