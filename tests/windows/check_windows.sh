#!/usr/bin/env bash
# Cross-builds the host side for Windows, and runs its tests under Wine. Arguments go to ctest.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

install_for_tests
install_missing g++-mingw-w64-x86-64-posix wine wine64 lld=ld.lld "llvm-$llvm=llvm-ar-$llvm"

folder=$build/ci/windows
compiler=x86_64-w64-mingw32-g++-posix
mkdir -p "$folder"/{bin,headers}
# MinGW's own linker takes 25 s for each test, and Debian's compiler ignores -fuse-ld.
printf '*linker:\nld.lld\n' >"$folder/lld.specs"
ln -sf /usr/include/{boost,catch2,CLI,nlohmann} "$folder/headers"
for runtime in libstdc++-6 libgcc_s_seh-1 libwinpthread-1; do
  cp "$($compiler -print-file-name=$runtime.dll)" "$folder/bin"
done

# The lower level of optimization saves more time than it costs. MinGW's own archiver takes 30 s.
configure "$folder" --toolchain "$root/tests/windows/mingw.cmake" \
  -DCMAKE_PROJECT_usher_INCLUDE="$root/tests/windows/host_headers.cmake" -DCMAKE_PREFIX_PATH=/usr \
  -DCMAKE_LIBRARY_ARCHITECTURE="$(g++ -print-multiarch)" \
  -DCMAKE_BUILD_TYPE=Cross -DCMAKE_CXX_FLAGS_CROSS=-O1 -DUSHER_WERROR=ON -DUSHER_STD_THREAD=ON \
  -DCMAKE_AR="$(command -v "llvm-ar-$llvm")" -DCMAKE_RANLIB="$(command -v "llvm-ranlib-$llvm")" \
  -DCMAKE_EXE_LINKER_FLAGS="-specs=$folder/lld.specs -fno-use-linker-plugin" \
  -DUSHER_MPI=OFF -DUSHER_CUDA=OFF -DUSHER_CUDA_HEADERS="$(dirname "$(command -v nvcc)")/../include"
compile "$folder"

export WINEPREFIX=$folder/wine WINEPATH=$folder/bin WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d'
mkdir -p "$WINEPREFIX"
# Wine's own processes would otherwise start with a test, and hold its output open.
wineserver -p
trap 'wineserver -k' EXIT
# With random addresses, about one start of Wine in a few thousand finds the place of Windows' shared
# user data taken, and fails. A container may forbid fixed ones.
fixed=(setarch -R)
"${fixed[@]}" true 2>/dev/null || fixed=(env)
"${fixed[@]}" wineboot --init >/dev/null 2>&1
"${fixed[@]}" ctest --test-dir "$folder" --parallel "$test_jobs" --output-on-failure \
  --no-tests=error -LE gpu "$@"
