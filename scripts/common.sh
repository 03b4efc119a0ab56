# What the scripts share: installing packages, configuring and building. All of it writes to stderr.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${USHER_BUILD_DIR:-$root/build}")
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# Most tests run several threads, and spend part of their time asleep.
# shellcheck disable=SC2034 # for the scripts that source this one
test_jobs=${CTEST_PARALLEL_LEVEL:-2}

say() { printf '%s\n' "$*" >&2; }

has_command() { command -v "$1" >/dev/null; }

has_package() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ ^installed ]]; }

# A need is PACKAGE, or PACKAGE=COMMAND if a command from any source will do. PACKAGE may list
# several names, best first, with '|' between them: distributions differ.
is_met() {
  local name names
  if [[ $1 == *=* ]]; then
    has_command "${1#*=}"
    return
  fi
  IFS='|' read -ra names <<<"$1"
  for name in "${names[@]}"; do
    if has_package "$name"; then return 0; fi
  done
  return 1
}

# Prints the first of a need's names that apt offers, or else the last.
package_for() {
  local name names
  IFS='|' read -ra names <<<"${1%=*}"
  for name in "${names[@]}"; do
    if [[ $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]]; then break; fi
  done
  echo "$name"
}

apt_get() {
  local as_root=()
  if ((EUID != 0)); then as_root=(sudo); fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=120 "$@" >&2 </dev/null
}

install_missing() {
  local need missing=() packages=()
  for need in "$@"; do
    is_met "$need" || missing+=("$need")
  done
  if ((${#missing[@]} == 0)); then return; fi
  if ! has_command apt-get; then
    say "This system has no apt-get. Going on as if it had: ${missing[*]%=*}"
    return
  fi
  if ((EUID != 0)) && ! has_command sudo; then
    say "There is no sudo. As root, install these packages: ${missing[*]%=*}"
    exit 1
  fi
  apt_get update || say "apt-get update failed. Going on with the lists at hand."
  for need in "${missing[@]}"; do packages+=("$(package_for "$need")"); done
  say "Installing Debian packages: ${packages[*]}"
  apt_get install -y --no-install-recommends "${packages[@]}"
}

program_needs=('g++=g++' cmake=cmake ninja-build=ninja libboost-thread-dev libconcurrentqueue-dev
  libcli11-dev nlohmann-json3-dev libsuitesparse-dev libstb-dev)
catch_need='libcatch2-dev|catch2'
test_needs=("${program_needs[@]}" "$catch_need" 'libopenmpi-dev|libmpich-dev'
  openmpi-bin=mpiexec spin=spin)

install_for_programs() { install_missing "${program_needs[@]}"; }
install_for_tests() { install_missing "${test_needs[@]}"; }

install_python() {
  install_missing python3=python3
  python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv
}

# Other versions lay code out a little differently, and have other checks.
llvm=22

install_for_lint() {
  install_for_tests
  install_python
  install_missing git=git shellcheck=shellcheck g++-mingw-w64-x86-64-posix \
    "clang-format-$llvm|clang-format=clang-format-$llvm" "clang-tidy-$llvm|clang-tidy=clang-tidy-$llvm"
}

# configure FOLDER [OPTION...]
configure() {
  local folder=$1 generator=() extra
  shift
  [[ -f $folder/CMakeCache.txt ]] || generator=(-G Ninja)
  read -ra extra <<<"${USHER_CMAKE_OPTIONS:-}"
  cmake -S "$root" -B "$folder" "${generator[@]}" -DBoost_USE_STATIC_LIBS=ON \
    -DUSHER_LOCAL_ARCHITECTURES=ON "${extra[@]}" "$@" >&2
}

# compile FOLDER [TARGET...]
compile() {
  local folder=$1
  shift
  cmake --build "$folder" --parallel "$jobs" --target "${@:-all}" >&2
}

# pip_install VENV ARGUMENT...: compiling every module in advance would double the time.
pip_install() { "$1/bin/pip" install -q --no-compile "${@:2}" >&2; }

# make_venv FOLDER [GROUP]: a virtual environment, with a dependency group of pyproject.toml.
make_venv() {
  install_python
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  "$1/bin/python" -m pip install -q --disable-pip-version-check 'pip>=25.1' >&2
  if (($# > 1)); then pip_install "$1" --group "$root/pyproject.toml:$2"; fi
}

# copy_as_repository FOLDER: a repository of the working tree as it is now, committed or not.
copy_as_repository() {
  mkdir "$1"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -T - -c | tar -C "$1" -x
  git -C "$1" init -q -b main
  git -C "$1" add -A
  git -C "$1" -c user.name=test -c user.email= -c commit.gpgsign=false commit -q -m 'Copy usher'
}

# Runs a command while no other script builds in the same folder.
with_build_folder() {
  mkdir -p "$build"
  (
    flock 9
    "$@"
  ) 9>"$build/.lock"
}
