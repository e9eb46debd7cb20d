#!/bin/bash
# Installs the latest commit into clean virtual environments, from a wheel and from a git URL, and runs the examples in
# each, outside the checkout. The arguments choose among `wheel` and `git`.
set -euo pipefail
checkout=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$checkout"/examples/*.py .
unset MITER PYTHONPATH PYSPARK_PYTHON
export TZ=UTC PIP_DISABLE_PIP_VERSION_CHECK=1

for way in ${*:-wheel git}; do
    python3 -m venv "$way"
    package=git+file://$checkout
    if [ "$way" = wheel ]; then
        wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist "$package"
        package=$(echo dist/miter-*.whl)
    fi
    "$way/bin/pip" install --quiet --no-compile "$package"
    for job in *.py; do
        # The plans that a job prints last are miter's own.
        "$way/bin/miter" run "$job" | sed '/^== Parsed Logical Plan ==/,$d' |
            diff "$checkout/tests/python/jobs/${job%.py}.txt" -
        echo "$way: $job prints what Spark does"
    done
done
