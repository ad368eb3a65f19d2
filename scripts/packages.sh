# shellcheck shell=bash disable=SC2034
# Every Debian 12 package that the project needs, by what it is needed for.

build_packages=(
  g++ cmake ninja-build ccache pkg-config python3-venv
  libopenmpi-dev openmpi-bin libboost1.81-dev libssl-dev libspdlog-dev libfmt-dev
  libdnnl-dev ocl-icd-opencl-dev libhwy-dev libcurl4-openssl-dev libpugixml-dev ca-certificates
  libbz2-dev liblzma-dev libzstd-dev
  libtomlplusplus-dev nlohmann-json3-dev zlib1g-dev libisal-dev libxxhash-dev libcli11-dev
  libfast-float-dev libjpeg62-turbo-dev libpng-dev libwebp-dev libexif-dev libutf8proc-dev
  libprotozero-dev libhowardhinnant-date-dev
)
deb_packages=(dpkg-dev chrpath)
# torch.compile builds its kernels against Python.h.
test_packages=(
  libgtest-dev libgmock-dev libeigen3-dev python3-dev iproute2 nftables chromium curl
  "${deb_packages[@]}"
)
lint_packages=(clang-format-19 clang-tidy-19 clang-tools-19 libclang-19-dev llvm-19-dev shellcheck git)
quickstart_packages=(dataset-fashion-mnist jq)
slurm_packages=(slurm-wlm munge iproute2 jq)
bench_packages=(dataset-fashion-mnist iperf3 wrk python3-dev libgtest-dev libgmock-dev libeigen3-dev)
fuzz_packages=(clang-19 libclang-rt-19-dev)
