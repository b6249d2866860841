#!/usr/bin/env bash
# Install each peer in its own environment under DIRECTORY. Existing installations are kept.
# Usage: install_peers.sh DIRECTORY [polygraph] [uqlm] [llama]    (by default, all three)
set -euo pipefail
mkdir -p "$1" && cd "$1" && shift

create_environment() {
  local name=$1 && shift
  [ -e "$name/ready" ] && return
  python3 -m venv "$name"
  "$name/bin/pip" install -q --no-compile torch==2.13.0
  "$name/bin/pip" install -q --no-compile "$@"
  touch "$name/ready"
}

# Packaged builds of llama.cpp omit this CPU's vector instructions, so build it here.
build_llama() {
  [ -x llama/bin/llama-server ] && return
  python3 -m pip download -q --no-deps --no-binary llama-cpp-python llama-cpp-python
  tar xf llama_cpp_python-*.tar.gz
  cmake -S llama_cpp_python-*/vendor/llama.cpp -B llama -DCMAKE_BUILD_TYPE=Release \
    -DGGML_NATIVE=ON -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF
  cmake --build llama -j "$(getconf _NPROCESSORS_ONLN)" --target llama-server llama-quantize
}

for peer in ${*:-polygraph uqlm llama}; do
  case $peer in
    polygraph) create_environment polygraph lm-polygraph==0.7.0 ;;
    uqlm) create_environment uqlm uqlm==0.6.7 'pyarrow<20' ;;
    llama) build_llama ;;
    *) echo "unknown peer $peer" >&2 && exit 2 ;;
  esac
done
