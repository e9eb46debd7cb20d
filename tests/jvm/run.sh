#!/bin/bash
# Runs Similarity.java with Spark's JVM Connect client, against a server of its own.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
miter=$(realpath "${MITER:-build/miter}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mvn --batch-mode --quiet --file "$here/pom.xml" -Dmdep.outputFile="$scratch/classpath" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath

# A private server ends when its input closes, which it does with this script.
coproc SERVER { exec "$miter" serve --private --port 0; }
read -r url <&"${SERVER[0]}"
SPARK_REMOTE=$url timeout 300 java --add-opens=java.base/java.nio=ALL-UNNAMED -cp "$(cat classpath)" "$here/Similarity.java"
