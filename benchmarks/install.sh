#!/usr/bin/env bash
# Installs the committed code from a wheel and from a git URL, each outside the checkout, and times `honed demo`.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet "$repo" "$work/clone"
"$repo/.venv/bin/python" -m build --wheel --outdir "$work/dist" "$work/clone" >/dev/null
rm -rf "$work/clone"

for source in "$work"/dist/*.whl "git+file://$repo"; do
    project=$(mktemp -d -p "$work")
    cd "$project"
    "${PYTHON:-python3}" -m venv env
    env/bin/pip install --quiet --constraint "$repo/constraints.txt" "$source"
    SECONDS=0
    env/bin/honed demo
    echo "honed demo from $source: $SECONDS s"
done
