#!/usr/bin/env bash
# What `check` and `check-cmake` share. They source it from bindings/c, with their own arguments.
# shellcheck disable=SC2034 # Those scripts use the variables.

checkout=$(realpath ../..)
scripts=$checkout/scripts
profile=${1:-release}
"$scripts/need-packages" g++ make ninja-build cmake pkgconf libvulkan-dev
"$scripts/vulkan-env" strict true

work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT

warnings=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
# What the examples print.
heights='refused: write_buffer: bytes 8..32 run past the end of "heights" (24 bytes)
heights: 1 2 0 0 5 6'
frames='3 frames in 3 submits: 100 1 0 101 1 2 102 3 2'

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

symbols() { nm --extern-only --defined-only --format=just-symbols "$@" | sort; }

# Usage: block LANGUAGE N    Prints the manual's Nth block in that language.
block() {
  awk -v fence='```'"$1" -v wanted="$2" '/^```/ { inside = $0 == fence && ++seen == wanted; next } inside' \
    "$checkout/docs/c.md"
}

# The layer prints its messages, so they show as wrong output. It must be the newer one: 1.3.239
# misses hazards between submits, and at times stalls on a semaphore that the host signals.
run() {
  VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1 \
    "$scripts/vulkan-env" strict timeout 120 "$@" 2>&1 || echo "exit status $?"
}

# Usage: expect OUTPUT COMMAND...
expect() {
  local direct output
  for direct in '' 0; do
    output=$(VKBUF_DIRECT_WRITES=$direct run "${@:2}")
    [[ $output == "$1" ]] || fail "With VKBUF_DIRECT_WRITES=$direct, ${*:2} printed:" "$output"
  done
}
