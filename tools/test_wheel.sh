#!/usr/bin/env bash
# Tests the built wheel as pip's users get it: on the Python of .python-version, with the newest
# libraries and no Detectron2. The arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"python$(cat .python-version)" -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"

# From a copy, as setuptools would ship whatever an earlier build left in build/.
mkdir "$scratch/project"
cp -R conn_mask_rcnn configs docs examples tests tools ./*.{md,py,toml,yml} "$scratch/project"
cd "$scratch/project"
pip wheel --quiet --no-deps --wheel-dir dist .
wheel=$(echo dist/*.whl)
rm -r conn_mask_rcnn conn_mask_rcnn.egg-info build # so that the tests import the installed package

# The README's first commands, before any extra is there.
pip install --quiet "$wheel"
connnet predict docs/zoo.jpg --output "$scratch/cut.png"

pip install --quiet --no-compile "$wheel[test]"
pip install --quiet --no-deps --group peers
pytest --numprocesses 2 --without-detectron2 "$@"
