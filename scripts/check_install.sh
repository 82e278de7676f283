#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from a git URL, and runs
# `nis demo` on each. Arguments go to `nis demo`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv env
git clone --quiet "$checkout" source
env/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
rm -rf source
env/bin/pip install --quiet wheels/*.whl
env/bin/nis demo --out from-wheel "$@"

env/bin/pip uninstall --quiet --yes nis-jax
env/bin/pip install --quiet "git+file://$checkout"
env/bin/nis demo --out from-git "$@"
env/bin/nis evaluate from-git --report report.html >/dev/null
