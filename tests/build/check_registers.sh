#!/usr/bin/env bash
# A multiprocessor holds two blocks of 256 threads only at 128 registers each, four at 64 and six at
# 40. With one block fewer a kernel can lose a fifth of its speed or more. A small change to `drain`
# or to `for_each` can cross its line unnoticed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# check FILE MOST
check() {
  local used
  used=$(nvcc -std=c++20 -arch=sm_90 -Idevice -Iinclude -Isamples -cubin -Xptxas -v -o /dev/null \
    "tests/build/$1" 2>&1 | sed -n 's/.*Used \([0-9]*\) registers.*/\1/p' | sort -n | tail -n 1)
  echo "The largest kernel of $1 takes ${used:?no kernel was compiled} registers, of at most $2."
  ((used <= $2))
}

check register_users.cu 128
check range_users.cu 64
check array_users.cu 48
check trivial_range.cu 40
