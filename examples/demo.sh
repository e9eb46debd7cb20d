#!/bin/sh
# demo.sh [U.DATA]: runs item_similarity.sql on MovieLens ratings, or on generated ones.
set -eu
examples=$(dirname "$(realpath "$0")")
miter=$(realpath "${MITER:-$examples/../build/miter}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ -n "${1:-}" ]; then
    ratings=$(realpath -e -- "$1")
    ln -s "$ratings" "$work/u.data"
else
    "$miter" sql --format csv -f "$examples/generate_ratings.sql" > "$work/ratings.csv"
    tail -n +2 "$work/ratings.csv" | tr , '\t' > "$work/u.data"
fi

cd "$work"
echo "The ten items most like the most rated one, from $(wc -l < u.data) ratings:"
start=$(date +%s%N)
"$miter" sql -f "$examples/item_similarity.sql"
echo "That took $((($(date +%s%N) - start) / 1000000)) ms."
