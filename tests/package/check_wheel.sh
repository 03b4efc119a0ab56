#!/usr/bin/env bash
# Runs the Python demo in fresh environments outside the checkout: from a git URL with Numba, and
# from the wheel that pip builds for that, with NumPy alone.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

install_for_programs
install_missing git=git

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The other tests of the package use an optimized library.
export SKBUILD_CMAKE_BUILD_TYPE=None

copy_as_repository source
make_venv with_numba
# pip keeps the wheel of a commit, which saves building it twice.
url=git+file://$scratch/source@$(git -C source rev-parse HEAD)
with_numba/bin/pip wheel -q --no-deps -w dist "usher-gpu @ $url"
pip_install with_numba "usher-gpu[numba] @ $url"
with_numba/bin/python -m usher.demo --cpus 2
rm -rf source

make_venv plain
pip_install plain dist/*.whl
if ldd plain/lib/*/site-packages/usher/lib/libusher.so | grep -iE 'boost|cuda|not found'; then
  say "check_wheel: the wheel needs a library that it does not bring"
  exit 1
fi
PATH=/nonexistent plain/bin/python -m usher.demo --json
