#!/usr/bin/env bash
# check_module_calls.sh NVCC: no function of usher's headers that calls the CUDA runtime may be
# one that the loader can replace with another module's. Without optimization none is inlined.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
object=$(mktemp --suffix .o)
trap 'rm -f "$object"' EXIT
"$1" -std=c++20 -Idevice -Iinclude -Xcompiler=-fPIC -c tests/build/module_calls.cu -o "$object"

callers=$(readelf -W --relocs "$object" | awk '
  /^Relocation section/ { name = $3; gsub(/\047|\.rela\.text\./, "", name) }
  name ~ /^_ZZ?NK?5usher/ && ($5 ~ /^cuda/ || $5 ~ /last_error_of/) { print name }' | sort -u)
: "${callers:?no call of the CUDA runtime was found}"
replaceable=$(readelf -W --symbols "$object" | awk '$5 != "LOCAL" && $8 !~ /_GLOBAL__N_/ { print $8 }')
if grep -Fx "$callers" <<<"$replaceable"; then
  echo "These functions must be templates on the kernel, or on this_file."
  exit 1
fi
