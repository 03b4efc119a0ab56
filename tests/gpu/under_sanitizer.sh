#!/bin/sh
# Runs the serialized cases of the given test program under compute-sanitizer.
set -eu
if ! command -v compute-sanitizer >/dev/null; then
  echo "skipped: compute-sanitizer is not installed"
  exit 77
fi
# Without a GPU this exits with 77, which the sanitizer would turn into a failure.
"$1" '[serialized]'
exec compute-sanitizer --tool memcheck --error-exitcode 1 "$1" '[serialized]'
