#!/bin/bash
# Fetches the servers that tests/cluster starts, into the folder $1: SeaweedFS and Hadoop's mini cluster.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
tools=$(realpath --canonicalize-missing "$1")
mkdir -p "$tools"

if [ ! -x "$tools/seaweedfs/bin/weed" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        { echo "SeaweedFS comes from conda-forge: install micromamba, mamba or conda." >&2; exit 1; }
    "$conda" create --quiet --yes --prefix "$tools/seaweedfs" --override-channels --channel conda-forge seaweedfs
fi
if [ ! -s "$tools/hadoop.classpath" ]; then
    mvn --batch-mode --quiet --file "$here/hdfs/pom.xml" -Dmdep.outputFile="$tools/hadoop.classpath" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath
fi
