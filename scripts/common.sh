# shellcheck shell=bash
# What the scripts share. Sourcing it defines names and changes nothing on the machine.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$root/build
cache=${XDG_CACHE_HOME:-$HOME/.cache}/holdfast

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

say() { printf '==> %s\n' "$*"; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# install_packages NAME...: needs root's rights only if one of them is missing.
install_packages() {
  command -v dpkg-query >/dev/null ||
    die "this is not Debian; install the equivalents of these and use CMake directly: $*"
  local name missing=()
  for name; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$name" 2>/dev/null |
      grep -x installed >/dev/null || missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  local advice="as root, run: apt-get update && apt-get install ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing and there is no sudo; $advice"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing ${missing[*]}"
  # One broken third-party source fails the update, though the lists that matter have arrived.
  "${apt[@]}" update || say "Some package lists could not be updated"
  "${apt[@]}" install --yes --no-remove --no-install-recommends "${missing[@]}" ||
    die "could not install the missing packages; $advice"
}

# The folder with Apache Arrow's headers and libraries, once `configure` has run.
arrow_root() { echo "$cache"/venv-arrow/lib/python3*/site-packages/pyarrow; }

# configure [CMAKE_OPTION]...: a build folder that exists keeps its generator and other options.
configure() {
  local generator=()
  [[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
  make_venv "$cache/venv-arrow" "$root/scripts/arrow-requirements.txt"
  cmake -S "$root" -B "$build" --log-level=WARNING "${generator[@]}" \
    -DHOLDFAST_ARROW_ROOT="$(arrow_root)" "$@"
}

# compile TARGET
compile() {
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$1"
}

# make_venv FOLDER REQUIREMENTS: the folder's copy of the requirements marks a whole installation.
make_venv() (
  local venv=$1 requirements=$2
  local stamp=$venv/requirements.txt
  mkdir -p "$cache"
  exec 9>"$venv.lock"
  flock --timeout 1800 9 || die "another process has been making $venv for 30 minutes"
  if [[ -e $stamp ]]; then
    cmp --silent "$requirements" "$stamp" && [[ -x $venv/bin/python ]] && return
    rm -rf "$venv"
  fi
  say "Installing ${requirements#"$root"/} into $venv"
  /usr/bin/python3 -m venv "$venv"
  # Python compiles the few modules that are used when it first imports them.
  "$venv/bin/python" -m pip install --disable-pip-version-check --progress-bar off --no-compile \
    --requirement "$requirements"
  cp "$requirements" "$stamp"
)

# install_wheel FOLDER: a new environment with the wheel, which also sees venv-python's packages.
install_wheel() {
  local others=$cache/venv-python
  /usr/bin/python3 -m venv --without-pip "$1"
  "$others/bin/python" -m pip --python "$1/bin/python" install --disable-pip-version-check --quiet \
    --no-index --no-deps "$build"/wheel/*.whl
  local sites=({"$1","$others"}/lib/python3*/site-packages)
  echo "import site; site.addsitedir('${sites[1]}')" >"${sites[0]}/others.pth"
}

# configure_with_wheels [CMAKE_OPTION]...: installs NVIDIA's wheels, and takes CUDA from those.
configure_with_wheels() {
  make_venv "$cache/venv-cuda" "$root/scripts/cuda-requirements.txt"
  local wheels=("$cache"/venv-cuda/lib/python3*/site-packages/nvidia)
  configure -DHOLDFAST_CUDA=ON -DHOLDFAST_CUDA_ROOT="${wheels[0]}" "$@"
}

# configure_with_cuda [CMAKE_OPTION]...: takes the machine's CUDA toolkit, or else installs one.
configure_with_cuda() {
  configure -DHOLDFAST_CUDA=AUTO "$@"
  grep --quiet --line-regexp HOLDFAST_HAS_CUDA:INTERNAL=ON "$build/CMakeCache.txt" ||
    configure_with_wheels "$@"
}

# Lets a plain `mpirun` start as root and on few cores, and keeps it on loopback. Open MPI 4 reads
# the OMPI_ names; 5 reads the PRTE_ ones for its launcher.
use_local_mpirun() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_prte_if_include=lo
}

# Points HOLDFAST_SHARED at the data sets beside the checkout, if there are any.
find_shared() {
  if [[ ! -v HOLDFAST_SHARED && -d $root/../shared ]]; then
    HOLDFAST_SHARED=$(realpath "$root/../shared")
    export HOLDFAST_SHARED
  fi
}
