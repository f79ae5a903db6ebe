# shellcheck shell=bash
# Sourced by the scripts that test. They call each other, and the outermost one ends by printing
# how long each stage took, and which tests were skipped and why.

print_summary() {
  local status=$?
  printf '\nStages:\n'
  cat "$CALLSIGN_SUMMARY/stages"
  show_time "$SECONDS" "in all"
  if [[ -s $CALLSIGN_SUMMARY/skipped ]]; then
    printf 'Skipped:\n'
    cat "$CALLSIGN_SUMMARY/skipped"
  else
    echo "No test was skipped."
  fi
  rm -r "$CALLSIGN_SUMMARY"
  exit "$status"
}

show_time() { printf '%4d:%02d  %s\n' $(($1 / 60)) $(($1 % 60)) "$2"; }

# stage NAME COMMAND...
stage() {
  local name=$1 start=$SECONDS status=0
  "${@:2}" || status=$?
  ((status == 0)) || name+=" (FAILED)"
  show_time $((SECONDS - start)) "$name" >>"$CALLSIGN_SUMMARY/stages"
  return "$status"
}

# test_preset PRESET [CTEST ARGUMENTS]
test_preset() {
  local status=0 log=build/$1/Testing/Temporary/LastTest.log
  rm -f "$log"
  ctest --test-dir "build/$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}" ||
    status=$?
  # A test that skips a case prints SKIPPED and the reason.
  [[ ! -e $log ]] || awk -v preset="$1" '
    /^[0-9]+\/[0-9]+ Test: / { test = $3 }
    sub(/^SKIPPED (\[[0-9]+\] [^ ]+: )?/, "") && !seen[test, $0]++ { print "  " test " (" preset "): " $0 }
  ' "$log" >>"$CALLSIGN_SUMMARY/skipped"
  return "$status"
}

if [[ -z ${CALLSIGN_SUMMARY:-} ]]; then
  CALLSIGN_SUMMARY=$(mktemp -d)
  export CALLSIGN_SUMMARY
  touch "$CALLSIGN_SUMMARY/stages"
  trap print_summary EXIT
fi
