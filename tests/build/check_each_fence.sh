#!/usr/bin/env bash
# check_each_fence.sh FILE.ptx: takes each system-scope fence and acquire of the source out of the
# PTX of ordering.cu in turn, and fails if check_ordering.awk does not miss it. The PTX must have
# line information.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
ptx=$1

# without HEADER LINE: the PTX, less the ordering that was inlined at that line.
without() {
  local file
  file=$(awk -v name="/$1\"" '$1 == ".file" && index($0, name) { print $2 }' "$ptx")
  awk -v site="inlined_at $file $2 " '
    $1 == ".loc" { is_site = index($0, site) }
    is_site { sub(/fence\.acq_rel\.sys;/, ""); sub(/ld\.acquire\.sys/, "ld.relaxed.sys") }
    { print }' "$ptx"
}

awk -f "$here/check_ordering.awk" "$ptx"
sites=$(grep -rnE --exclude='platform*' '(fence_system|wire_load_acquire)\(' "$here/../../device" |
  cut -d : -f 1,2)
status=0
while IFS=: read -r path line; do
  if verdict=$(without "${path##*/}" "$line" | awk -f "$here/check_ordering.awk"); then status=1; fi
  echo "without ${path##*/}:$line, ${verdict##*$'\n'}"
done <<<"$sites"
exit "$status"
