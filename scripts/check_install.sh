#!/usr/bin/env bash
# Installs the last commit outside the checkout. From a wheel it runs `nis demo`, and from a git URL
# it uses that run. Arguments go to `nis demo`. VENV may name an empty environment to install in.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

if [ -z "${VENV:-}" ]; then
    VENV=$work/env
    "${PYTHON:-python3}" -m venv "$VENV"
fi
bin=$VENV/bin

git clone --quiet "$checkout" source
"$bin/pip" wheel --quiet --no-deps --wheel-dir wheels ./source
rm -rf source
"$bin/pip" install --quiet wheels/*.whl
"$bin/nis" demo --out demo "$@"

"$bin/pip" uninstall --quiet --yes nis-jax
"$bin/pip" install --quiet "git+file://$checkout"
"$bin/nis" simulate --sessions 100 --out logs.parquet # It reads the built-in catalog.
"$bin/nis" evaluate demo --report report.html >/dev/null
