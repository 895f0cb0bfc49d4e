#!/usr/bin/env bash
# Set up, then run the demo. Arguments go to `hateful-memes demo`.
set -eo pipefail
source "$(dirname "$0")/setup.sh" ""
hateful-memes demo "$@"
