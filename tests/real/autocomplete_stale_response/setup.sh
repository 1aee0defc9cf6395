#!/usr/bin/env bash
# Unpacks autoComplete.js (Apache-2.0) into ./.deps (no install scripts run). Idempotent.
set -euo pipefail
cd "$(dirname "$0")"
PINS="@tarekraafat/autocomplete.js@10.2.9"
[ "$(cat .deps/.pins 2>/dev/null)" = "$PINS" ] && { echo "already installed"; exit 0; }
rm -rf .deps && mkdir .deps && cd .deps
tarball=$(npm pack --silent --ignore-scripts --cache .npm "$PINS")
tar xzf "$tarball" --strip-components=1 package/dist/autoComplete.js package/LICENSE
rm -rf "$tarball" .npm
echo "$PINS" > .pins
