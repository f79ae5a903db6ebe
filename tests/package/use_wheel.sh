#!/usr/bin/env bash
# What scripts/test-wheel runs as a user, beside the wheels and some examples.
set -euo pipefail

expect() {
  if [[ $2 != *"$3"* ]]; then
    printf '%s gave:\n%s\nwithout: %s\n' "$1" "$2" "$3" >&2
    exit 1
  fi
  echo "ok  $1"
}

if /sbin/ldconfig -p | grep -E 'lib(zmq|capnp|tbb|sodium|zip|fmt|yaml-cpp)[.-]'; then
  echo "This root is not clean: it has those libraries." >&2
  exit 1
fi

python3 -m venv env
PATH=$PWD/env/bin:$PATH
pip install --quiet --no-index --find-links wheels "callsign-runtime[sklearn]"

expect "a call from Python" "$(python stats.py)" 2.5
expect "a call from the shell" "$(callsign call stats.mean '[1, 2]' --module stats.py)" 1.5
expect "a kernel" "$(callsign call nn.softmax '[[3, 3]]' --module activations.cpp)" '[[0.5, 0.5]]'
expect "its variant in the cache" "$(callsign cache list)" 'softmax<'
callsign sweep sweep.yaml --module mlp.cpp --workers 2 --study study >/dev/null
expect "a sweep" "$(callsign results study --csv | grep -c ,complete,)" 12
mkdir tutorial
expect "the tutorial" "$(cd tutorial && python ../follow_tutorial.py ../tutorial.md)" "to its end"
