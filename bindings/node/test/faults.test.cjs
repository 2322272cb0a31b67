// A driver that runs out of memory or loses the device, by way of faulty_loader.rs.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { mkdtempSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { after, before, test } = require('node:test');
const { inProcess, newDevice } = require('./support.cjs');

const folder = mkdtempSync(join(tmpdir(), 'vkbuf-'));
const variables = { LD_LIBRARY_PATH: [folder, process.env.LD_LIBRARY_PATH ?? []].flat().join(':') };

before(async () => {
  const [source, library] = [join(__dirname, 'faulty_loader.rs'), join(folder, 'libvulkan.so.1')];
  execFileSync('rustc', ['--edition=2024', '--crate-type=cdylib', source, '-o', library]);
  (await newDevice()).destroy();
  const loaded = process.report.getReport().sharedObjects;
  variables.REAL_LOADER = loaded.find((path) => path.includes('/libvulkan.so'));
});

after(() => rmSync(folder, { recursive: true }));

test('running out of memory reaches its own scope, and is survivable', () => {
  const main = async (device) => {
    device.pushErrorScope('out-of-memory');
    device.pushErrorScope('validation');
    device.createBuffer({ size: 256 << 20, usage: GPUBufferUsage.STORAGE });
    const small = device.createBuffer({ size: 1 << 20, usage: GPUBufferUsage.MAP_READ });
    await small.mapAsync(GPUMapMode.READ);
    console.log(await device.popErrorScope(), (await device.popErrorScope()).constructor.name);
  };
  assert.deepEqual(inProcess(main, variables), { stdout: 'null GPUOutOfMemoryError', stderr: '' });
});

test('a loss while Node is idle settles every promise, and leaves ranges valid', () => {
  const main = async (device) => {
    const held = device.createBuffer({ size: 8, usage: 4, mappedAtCreation: true });
    const bytes = new Uint8Array(held.getMappedRange()).fill(7);
    const buffer = device.createBuffer({ size: 8, usage: 9 });
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(buffer);
    device.queue.submit([encoder.finish()]);
    const mapped = buffer.mapAsync(GPUMapMode.READ).catch((error) => error.name);
    const done = device.queue.onSubmittedWorkDone();

    console.log((await device.lost).reason, await mapped, await done, bytes[7]);
    console.log(await device.popErrorScope());
    held.unmap();
    device.destroy();
    console.log((await device.lost).reason, bytes.length);
  };
  assert.equal(
    inProcess(main, variables).stdout,
    'unknown AbortError undefined 7\nnull\nunknown 0',
  );
});
