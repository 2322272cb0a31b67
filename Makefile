# Each target installs the Vulkan driver, layer and tools that it needs: see scripts/.

SYSTEM := scripts/vulkan-env system
STRICT := scripts/vulkan-env strict

.PHONY: demo test test-strict test-profiles test-examples test-package bench node test-node lint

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

test-package:
	$(SYSTEM) scripts/check-package

bench:
	scripts/vulkan-env fast cargo run --release --package vkbuf-bench

node:
	bindings/node/build

test-node: node
	$(SYSTEM) bindings/node/check

lint:
	scripts/need-packages shellcheck
	git grep -lE '^#!(/bin/sh|/usr/bin/env bash)' -- ':!*.md' | xargs shellcheck
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	cargo clippy --test strict_layer -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps
