#!/usr/bin/env bash
# Runs ARM64 Linux Python under qemu-user, on this checkout: `tools/platforms/arm64.sh -m pytest tests/corpus/features`.
# It needs Debian 12, its qemu-user, and pip. The first run installs into build/arm64, and changes nothing outside it.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD/build/arm64

if [ ! "$root/installed" -nt pyproject.toml ]; then
  mkdir -p "$root"/apt/{lists,archives}/partial
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o "Dir::State=$root/apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$root/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3.11 libstdc++6 libgomp1
  for package in "$root"/apt/archives/*.deb; do dpkg --extract "$package" "$root/system"; done
  "${PYTHON:-python3}" -m pip install --quiet --upgrade --no-compile --target "$root/packages" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
    --python-version 3.11 --only-binary=:all: . hypothesis pytest
  rm -r "$root"/packages/streamhier{,_store}
  touch "$root/installed"
fi

export PYTHONPATH="$PWD:$PWD/store:$root/packages" NUMBA_CACHE_DIR="$root/kernels"
exec qemu-aarch64 -cpu neoverse-n1 -L "$root/system" "$root/system/usr/bin/python3.11" "$@"
