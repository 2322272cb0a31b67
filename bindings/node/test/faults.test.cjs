// A driver that runs out of memory or loses the device, by way of faulty_loader.rs.
'use strict';

const assert = require('node:assert/strict');
const { dirname } = require('node:path');
const { before, test } = require('node:test');
const { compile, inProcess, newDevice } = require('./support.cjs');

const folder = dirname(compile('faulty_loader.rs', 'libvulkan.so.1'));
const variables = { LD_LIBRARY_PATH: [folder, process.env.LD_LIBRARY_PATH ?? []].flat().join(':') };

before(async () => {
  (await newDevice()).destroy();
  const loaded = process.report.getReport().sharedObjects;
  variables.REAL_LOADER = loaded.find((path) => path.includes('/libvulkan.so'));
});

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

test('a map that runs out of memory is rejected with a RangeError', () => {
  const main = async (device) => {
    const buffer = device.createBuffer({ size: 8, usage: 9 });
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(buffer);
    device.queue.submit([encoder.finish()]);
    // The buffer is busy, so this write is staged, and the map has to submit it.
    device.queue.writeBuffer(buffer, 0, new Uint32Array(1));
    process.env.FAIL_SUBMITS = '1';
    device.pushErrorScope('out-of-memory');
    const error = await buffer.mapAsync(GPUMapMode.READ).catch((error) => error);
    const raised = await device.popErrorScope();
    console.log(error instanceof RangeError, raised.constructor.name, buffer.mapState);
  };
  assert.equal(inProcess(main, variables).stdout, 'true GPUOutOfMemoryError unmapped');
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
