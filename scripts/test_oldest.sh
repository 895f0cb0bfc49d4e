#!/usr/bin/env bash
# Run the tests on the lower bounds of pyproject.toml, in a virtual environment of their own. Arguments go to pytest.
set -eo pipefail
cd "$(dirname "$0")/.."
venv=${OLDEST_VENV:-.venv-oldest}
[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
source "$venv/bin/activate"
sed -n '/^dependencies/,/^\[project.scripts/p' pyproject.toml | grep -oE '[A-Za-z0-9_.-]+>=[0-9.]+' | sed 's/>=/==/' >"$venv/oldest.txt"
python -m pip install --quiet --no-compile --constraint "$venv/oldest.txt" --editable ".[dev]"
pytest -q "$@"
