#!/usr/bin/env bash
# check_masks.sh BINARY: fails if ptxas took a group's mask for uniform in any of its kernels.
# Such code hangs only when groups happen to meet, so a run cannot be relied on to show it.
set -euo pipefail
if ! command -v cuobjdump >/dev/null || ! command -v nvdisasm >/dev/null; then
  echo "skipped: there is no cuobjdump or nvdisasm"
  exit 77
fi
code=$(cuobjdump -lelf "$1")
if ! grep -qv sm_75 <<<"$code"; then
  echo "skipped: there is machine code only for sm_75, where ptxas does not have the fault"
  exit 77
fi

# A sound test of convergence reduces the mask over the lanes. An unsound one copies one lane's.
cuobjdump -sass "$1" | tr -d ',;' | awk '
  { for (i = 2; i <= NF; ++i) {
      if ($i == "BRA.DIV") { ++tests; if (copied[$(i + 1)]) { ++unsound; print } }
      else if ($i ~ /^UR[0-9]+$/ && $(i - 1) ~ /^[A-Z][A-Z0-9.]+$/) copied[$i] = $(i - 1) == "R2UR"
  } }
  END {
    print unsound + 0, "of", tests + 0, "tests of convergence are unsound"
    exit unsound > 0 || tests == 0
  }'
