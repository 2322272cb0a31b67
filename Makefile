# Each target installs the Vulkan driver, layer and tools that it needs: see scripts/.

SYSTEM := scripts/vulkan-env system
STRICT := scripts/vulkan-env strict

.PHONY: demo test test-strict test-profiles test-examples test-valgrind test-package lint
.PHONY: bench test-bench node test-node c install test-c

demo:
	$(SYSTEM) cargo run --release --example roundtrip

test:
	$(SYSTEM) cargo test
	$(SYSTEM) env VKBUF_DIRECT_WRITES=0 cargo test --tests

test-strict:
	$(STRICT) cargo test --test strict_layer
	$(STRICT) cargo test --tests
	$(STRICT) env VKBUF_DIRECT_WRITES=0 cargo test --tests

test-profiles:
	$(SYSTEM) tests/run-profiles

test-examples:
	$(SYSTEM) examples/check
	$(STRICT) examples/check

test-valgrind:
	$(SYSTEM) tests/run-valgrind

test-package:
	$(SYSTEM) scripts/check-package

bench:
	scripts/vulkan-env fast cargo run --release --package vkbuf-bench

test-bench:
	benches/check

node:
	bindings/node/build

test-node: node
	$(SYSTEM) bindings/node/check

c:
	bindings/c/build

install:
	bindings/c/install "$(PREFIX)"

test-c:
	bindings/c/check

lint:
	scripts/need-packages shellcheck
	git grep -lE '^#!(/bin/sh|/usr/bin/env bash)' -- ':!*.md' | xargs shellcheck
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	cargo clippy --test strict_layer -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps
