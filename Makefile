# Each target installs the Vulkan driver, layer and tools that it needs: see scripts/.

SYSTEM := scripts/vulkan-env system
STRICT := scripts/vulkan-env strict

# Each pass over the tests takes another seed: $(call seed,N) is N past VKBUF_TEST_SEED.
seed = env VKBUF_TEST_SEED=$$(($${VKBUF_TEST_SEED:-0} + $(1)))
# Only the first pass runs the tests that neither the layer nor direct writes can affect: the unit
# tests of pure code, and the heavy ones, which stage every write on a device with no layer.
ONCE := plan:: validate:: growth:: a_hundred_thousand_frames ten_gibibytes millions_of_small_writes \
  one_write_of_544_megabytes a_million_creates packing:: pools::packing_ submits_that_nobody trim_gives_back_the_heap
AGAIN := cargo test --tests -- $(addprefix --skip ,$(ONCE))

PLATFORMS := test-types test-swiftshader test-vulkan-1.1 test-wine test-arm64 test-i386 test-shims test-report

.PHONY: demo test test-strict test-profiles test-examples test-valgrind test-package lint
.PHONY: shaders test-shaders
.PHONY: test-loom test-tsan test-compatibility test-platforms $(PLATFORMS)
.PHONY: bench test-bench node test-node c install test-c

demo:
	@echo '== With direct writes, where the CPU can reach the memory'
	$(SYSTEM) cargo run --release --package vkbuf-demo
	@echo '== With every write staged, as for a busy or shared buffer'
	$(SYSTEM) env VKBUF_DIRECT_WRITES=0 cargo run --quiet --release --package vkbuf-demo

test:
	$(SYSTEM) cargo test
	$(SYSTEM) $(call seed,1) VKBUF_DIRECT_WRITES=0 $(AGAIN)

test-strict:
	$(STRICT) cargo test --test strict_layer
	$(STRICT) $(call seed,2) $(AGAIN)
	$(STRICT) $(call seed,3) VKBUF_DIRECT_WRITES=0 $(AGAIN)

test-profiles:
	$(SYSTEM) tests/run-profiles

test-examples:
	$(SYSTEM) examples/check
	$(STRICT) examples/check

test-valgrind:
	$(SYSTEM) $(call seed,4) tests/run-valgrind

# The lock's own unit test is built in with it, and needs real threads.
test-loom:
	scripts/vulkan-env fast cargo test --manifest-path tests/loom/Cargo.toml --target-dir target \
	  -- --skip quick_lock::

test-tsan:
	scripts/vulkan-env fast $(call seed,10) tests/run-tsan

shaders:
	VKBUF_SPIRV_DIR=shaders cargo check --features compile-shaders

test-shaders:
	scripts/check-shaders

test-package:
	$(SYSTEM) scripts/check-package

test-compatibility:
	tests/compatibility/check

test-platforms: $(PLATFORMS)

test-types:
	tests/platforms/types

test-swiftshader:
	$(call seed,5) tests/platforms/swiftshader

test-vulkan-1.1:
	$(call seed,9) tests/platforms/vulkan-1.1

test-wine:
	$(call seed,6) tests/platforms/wine

test-arm64:
	$(call seed,7) tests/platforms/processor arm64

test-i386:
	$(call seed,8) tests/platforms/processor i386
	tests/platforms/cmake-m32

test-shims:
	tests/platforms/shims

test-report:
	tests/platforms/check-report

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
	bindings/c/check-cmake

lint:
	scripts/need-packages shellcheck python3 flake8 mypy
	git grep -lE '^#!(/bin/sh|/usr/bin/env bash)' -- ':!*.md' | xargs shellcheck
	"$$(scripts/need-conda actionlint actionlint=1.7)/bin/actionlint" examples/ci/workflow.yml
	flake8 --max-line-length 100 scripts/check-imports
	mypy --strict --cache-dir target/mypy scripts/check-imports
	scripts/check-imports
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path tests/loom/Cargo.toml
	cargo clippy --workspace --all-targets -- -D warnings
	cargo clippy --test strict_layer --test shims --features compile-shaders -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps
