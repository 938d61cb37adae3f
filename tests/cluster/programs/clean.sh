#!/bin/sh
# usage: clean.sh RAW OUT
set -e
tr -d '\r' < "$1" | sort -u > "$2"
echo "{\"lines\": $(wc -l < "$2")}" >> "$SARTO_METRICS"
