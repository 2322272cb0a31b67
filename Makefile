# Each target installs the Vulkan driver and layer that it needs: see scripts/vulkan-env.

SYSTEM := scripts/vulkan-env system
STRICT := scripts/vulkan-env strict

.PHONY: demo test test-strict lint

demo:
	$(SYSTEM) cargo run --release --example roundtrip

test:
	$(SYSTEM) cargo test
	$(SYSTEM) env VKBUF_DIRECT_WRITES=0 cargo test --tests

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps
