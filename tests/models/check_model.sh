#!/bin/sh
# Searches every state of a Spin model.
#
#   check_model.sh SPIN CC MODEL EXPECTED [-DMACRO ...]
#
# EXPECTED is `holds`, or the text of the error that the search must find.
set -eu

spin=$1 cc=$2 model=$3 expected=$4
shift 4

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$spin" "-P$cc -E -x c" "$@" -a "$model"
# The searches are short, so an optimizing build would cost more than it saves.
"$cc" -w -O0 -DSAFETY -DNOFAIR -DMEMLIM=1024 -o pan pan.c
./pan -m400000 -w21 > report || true
cat report

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

if [ "$expected" != holds ]; then
  grep '^pan:1: ' report | grep -qF "$expected" || fail "the search did not report: $expected"
  exit 0
fi

grep -q 'errors: 0$' report || fail "the model has an error"
if grep -qE 'Search not completed|depth too small|out of memory|MEMLIM' report; then
  fail "the search was not exhaustive"
fi
# A branch that is never taken proves nothing. Processes that loop for ever never reach their end.
if grep ', state [0-9]*, "' report | grep -qv '"-end-"'; then
  fail "part of the model was never reached"
fi
