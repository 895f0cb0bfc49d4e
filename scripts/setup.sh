# Sourced by the other scripts: makes .venv if need be, installs the package with the extras in $1, and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
if ! cmp -s pyproject.toml ".venv/installed$1"; then
    echo "Installing into .venv. The first time, this takes a few minutes." >&2
    python -m pip install --quiet --editable ".$1"
    cp pyproject.toml ".venv/installed$1"
fi
