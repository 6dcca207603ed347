#!/usr/bin/env bash
# Runs Windows Python under Wine, on this checkout: `tools/platforms/wine.sh -m pytest tests/store`.
# It needs Wine (Debian's wine and wine64), binutils-mingw-w64-x86-64, micromamba and pip.
# The first run installs about 2 GB into build/wine.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD/build/wine
export WINEPREFIX=$root/prefix WINEDEBUG=-all
# NumPy needs Microsoft's C runtime, which comes with this Python. Nothing needs .NET or a browser.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="

if [ ! "$root/installed" -nt pyproject.toml ]; then
  [ -e "$root/python/python.exe" ] ||
    micromamba create --yes --quiet --prefix "$root/python" --platform win-64 --channel conda-forge python=3.11
  # pip reads environment markers for this system, so what only Windows needs is named here, and PyTorch is left out.
  "${PYTHON:-python3}" -m pip install --quiet --upgrade --no-compile --target "$root/python/Lib/site-packages" \
    --platform win_amd64 --python-version 3.11 --only-binary=:all: ".[all,test]" colorama psutil tzdata
  rm -r "$root"/python/Lib/site-packages/streamhier{,_store}
  wine winecfg -v win10
  # Extensions written in Rust take random bytes from a library that Wine 8 lacks. This one passes the call on.
  printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$root/random.def"
  x86_64-w64-mingw32-ld --shared --entry 0 -o "$root/python/bcryptprimitives.dll" "$root/random.def"
  touch "$root/installed"
fi

export PYTHONPATH="Z:$PWD;Z:$PWD/store"
export WINEPATH="Z:$root/python;Z:$root/python/Library/bin" NUMBA_CACHE_DIR="Z:$root/kernels"
# Python under Wine cannot start with a file as one of its streams, so each is a pipe.
true | wine "$root/python/python.exe" "$@" 2>&1 | cat
