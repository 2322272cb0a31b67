# Runs your program on lavapipe, with no GPU. It fails if the Khronos layer reports anything, or if
# the work that vkbuf does has changed. Copy it to .github/workflows/, and then:
#
# 1. Set PROGRAM to a command that runs some frames with no window, and exits.
# 2. Have it print what those frames cost. The counts repeat if one thread calls vkbuf, and waits for
#    results rather than checks them:
#
#        for (name, count) in (device.stats() - before).counters() {
#            println!("vkbuf {name} {count}");
#        }
#
# 3. Commit the lines to gate on, such as "vkbuf submits 60", as vkbuf-counters.txt. The first run
#    fails, and shows them all.
name: vkbuf

on: [push, pull_request]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  PROGRAM: cargo run
  VKBUF_ADAPTER: llvmpipe
  VKBUF_DETERMINISTIC: 1
  # Staged writes are what a busy buffer gets, and they give the layer commands to check.
  VKBUF_DIRECT_WRITES: 0
  # With a VkBuffer for each buffer, the layer sees overruns.
  VKBUF_SLABS: 0

jobs:
  lavapipe:
    runs-on: ubuntu-latest
    # One release of Debian keeps the driver the same from run to run.
    container: rust:1-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Install lavapipe and the layer
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends libvulkan1 mesa-vulkan-drivers vulkan-validationlayers

      # The loader adds the layer, so it also checks an instance of your own. Recent layers warn of
      # the last setting: with those, put `khronos_validation.validate_sync = true` in its place.
      - name: Run the program
        run: |
          export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
          export VK_LAYER_SETTINGS_PATH="$RUNNER_TEMP/vk_layer_settings.txt"
          cat >"$VK_LAYER_SETTINGS_PATH" <<'END'
          khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
          khronos_validation.log_filename = stdout
          khronos_validation.report_flags = error,warn,info
          khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
          END
          bash -c "$PROGRAM" | tee "$RUNNER_TEMP/output"

      - name: Check that the layer ran and found nothing
        run: |
          if ! grep --quiet 'Validation Layer Active' "$RUNNER_TEMP/output"; then
            echo '::error::The program ran without the Khronos layer.'
            exit 1
          fi
          if grep -E 'Validation (Error|Warning)' "$RUNNER_TEMP/output"; then
            echo '::error::The Khronos layer reported those messages.'
            exit 1
          fi

      - name: Check the counters
        run: |
          if ! grep --quiet . vkbuf-counters.txt; then
            echo '::error::Commit some of these lines as vkbuf-counters.txt.'
          elif grep . vkbuf-counters.txt | grep -vFx -f "$RUNNER_TEMP/output"; then
            echo '::error::Those lines of vkbuf-counters.txt no longer hold. These do:'
          else
            exit 0
          fi
          grep '^vkbuf ' "$RUNNER_TEMP/output"
          exit 1
