#!/usr/bin/env bash
# A multiprocessor holds two blocks of 256 threads only at 128 registers each, and with one block a
# kernel loses a fifth of its speed or more. A small change to `drain` can cross that line unnoticed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

most=128
used=$(nvcc -std=c++20 -arch=sm_90 -Idevice -Iinclude -Isamples -cubin -Xptxas -v -o /dev/null \
  tests/build/register_users.cu 2>&1 | sed -n 's/.*Used \([0-9]*\) registers.*/\1/p' | sort -n | tail -n 1)
echo "The largest of these kernels takes ${used:?no kernel was compiled} registers, of at most $most."
((used <= most))
