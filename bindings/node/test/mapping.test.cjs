// mapAsync's promise, and the ranges of a mapping.
'use strict';

const assert = require('node:assert/strict');
const support = require('./support.cjs');
const { assertInvalid, contents, deviceTest, isDetached, readable, writable } = support;

const OPERATION = { name: 'OperationError' };
const ABORT = { name: 'AbortError' };

/** Whether a promise has been rejected by now. */
function isRejected(promise) {
  return Promise.race([promise, false]).catch(() => true);
}

deviceTest('a mapping for writing shows the contents and keeps changes', async (device) => {
  const buffer = writable(device);
  await buffer.mapAsync(GPUMapMode.WRITE);
  new Uint32Array(buffer.getMappedRange(0, 4))[0] = 1;
  new DataView(buffer.getMappedRange(8)).setUint32(4, 4, true);
  buffer.unmap();
  await buffer.mapAsync(GPUMapMode.WRITE, 8);
  const words = new Uint32Array(buffer.getMappedRange(8));
  words[0] = words[1] - 1;
  buffer.unmap();
  assert.deepEqual(await contents(device, buffer, Uint32Array), [1, 0, 3, 4]);
});

deviceTest('changes to a mapping for reading are discarded', async (device) => {
  const buffer = readable(device, 4);
  device.queue.writeBuffer(buffer, 0, new Uint8Array([1, 2, 3, 4]));
  await buffer.mapAsync(GPUMapMode.READ);
  new Uint8Array(buffer.getMappedRange()).fill(9);
  buffer.unmap();
  assert.deepEqual(await contents(device, buffer), [1, 2, 3, 4]);
});

deviceTest('a range must be aligned, mapped and apart from the others', async (device) => {
  const buffer = readable(device, 64);
  assert.throws(() => buffer.getMappedRange(), OPERATION);
  await buffer.mapAsync(GPUMapMode.READ, 8, 40);
  assert.equal(buffer.getMappedRange(16, 16).byteLength, 16);
  for (const range of [[], [32], [0, 8], [36, 4], [32, 2], [8, 12], [24, 0], [48, 4]]) {
    assert.throws(() => buffer.getMappedRange(...range), OPERATION, `${range}`);
  }
  assert.equal(buffer.getMappedRange(32, 16).byteLength, 16);
});

for (const [name, end] of Object.entries({
  unmap: (buffer) => buffer.unmap(),
  'buffer.destroy': (buffer) => buffer.destroy(),
  'device.destroy': (_, device) => device.destroy(),
})) {
  deviceTest(`${name} detaches every range, empty ones too`, async (device) => {
    const buffer = writable(device);
    await buffer.mapAsync(GPUMapMode.WRITE);
    const ranges = [buffer.getMappedRange(0, 8), buffer.getMappedRange(8, 0)];
    assert.deepEqual(ranges.map(isDetached), [false, false]);
    end(buffer, device);
    assert.deepEqual(ranges.map(isDetached), [true, true]);
    assert.equal(buffer.mapState, 'unmapped');
    buffer.unmap();
  });

  deviceTest(`${name} aborts a pending map`, async (device) => {
    const buffer = readable(device);
    const mapped = buffer.mapAsync(GPUMapMode.READ);
    end(buffer, device);
    assert.ok(await isRejected(mapped));
    await assert.rejects(mapped, ABORT);
    assert.equal(buffer.mapState, 'unmapped');
  });
}

deviceTest('an aborted map does not disturb the next one', async (device) => {
  const buffer = readable(device);
  const first = assert.rejects(buffer.mapAsync(GPUMapMode.READ, 0, 8), ABORT);
  buffer.unmap();
  await Promise.all([first, buffer.mapAsync(GPUMapMode.READ, 8)]);
  assert.equal(buffer.getMappedRange(8).byteLength, 8);
});

deviceTest('a map stays pending until its promise settles, whatever the GPU does', (device) => {
  const buffer = readable(device);
  const mapped = buffer.mapAsync(GPUMapMode.READ);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  device.queue.submit([]);
  assert.equal(buffer.mapState, 'pending');
  assert.throws(() => buffer.getMappedRange(), OPERATION);
  return mapped;
});

deviceTest('a second map is rejected at once, with no validation error', async (device) => {
  const buffer = readable(device);
  const [first, second] = [buffer.mapAsync(GPUMapMode.READ), buffer.mapAsync(GPUMapMode.READ)];
  assert.ok(await isRejected(second));
  await assert.rejects(second, OPERATION);
  await first;
});

deviceTest('a bad map raises its error at once, and is rejected later', async (device) => {
  const { READ, WRITE } = GPUMapMode;
  for (const args of [[0], [WRITE], [READ | WRITE], [4], [READ, 4], [READ, 0, 2], [READ, 24]]) {
    const buffer = readable(device);
    device.pushErrorScope('validation');
    const mapped = buffer.mapAsync(...args);
    const error = device.popErrorScope();
    assert.equal(buffer.mapState, 'pending');
    assert.equal(await isRejected(mapped), false);
    await assert.rejects(mapped, OPERATION);
    assert.ok((await error) instanceof GPUValidationError);
    assert.equal(buffer.mapState, 'unmapped');
  }
});

deviceTest('an impossible mapping at creation is a RangeError and nothing else', (device) => {
  for (const size of [6, 2 ** 37, 2 ** 53 - 8]) {
    const descriptor = { size, usage: 0, mappedAtCreation: true };
    assert.throws(() => device.createBuffer(descriptor), RangeError);
  }
});

deviceTest('an invalid buffer mapped at creation gives ranges until unmap', async (device) => {
  let buffer;
  await assertInvalid(device, /usage/, () => {
    buffer = device.createBuffer({ size: 8, usage: 0, mappedAtCreation: true });
  });
  const range = buffer.getMappedRange();
  assert.deepEqual([...new Uint32Array(range)], [0, 0]);
  buffer.unmap();
  assert.ok(isDetached(range));
});
