#!/usr/bin/env bash
# Set up, then run every check. Arguments go to pytest.
set -eo pipefail
source "$(dirname "$0")/setup.sh" "[dev]"
ruff check .
ruff format --check .
mypy
pytest -q --numprocesses 2 --dist loadfile "$@"
