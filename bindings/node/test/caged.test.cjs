// A runtime that forbids external ArrayBuffers, as Electron does, by way of caged_runtime.rs.
'use strict';

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const { join } = require('node:path');
const { test } = require('node:test');
const { compile, inProcess } = require('./support.cjs');

const variables = { LD_PRELOAD: compile('caged_runtime.rs', 'libcaged.so') };

for (const file of ['mapping.test.cjs', 'programs.test.cjs', 'ranges.test.cjs']) {
  test(`${file} passes without external ArrayBuffers`, () => {
    const env = { ...process.env, ...variables, NODE_TEST_CONTEXT: undefined };
    const options = { encoding: 'utf8', env, stdio: ['ignore', 'pipe', 'inherit'] };
    const args = ['--test-reporter=tap', join(__dirname, file)];
    const { status, stdout } = spawnSync(process.execPath, args, options);
    assert.equal(status, 0, stdout);
    assert.match(stdout, /^# pass [1-9]/m);
  });
}

// Only an external ArrayBuffer resists a transfer, so this also shows that the library took effect.
test('a transfer takes the range, and unmap warns that its changes are lost', () => {
  const { stdout, stderr } = inProcess((device) => {
    const buffer = device.createBuffer({ size: 8, usage: 4, mappedAtCreation: true });
    const range = buffer.getMappedRange();
    const moved = structuredClone(range, { transfer: [range] });
    buffer.unmap();
    console.log(range.byteLength, moved.byteLength, buffer.mapState);
  }, variables);
  assert.equal(stdout, '0 8 unmapped');
  assert.match(stderr, /unmap: a mapped range was transferred/);
});
