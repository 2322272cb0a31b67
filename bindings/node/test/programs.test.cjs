// The first things that anyone does with WebGPU's buffers, written as for a browser.
'use strict';

const assert = require('node:assert/strict');
const { contents, deviceTest, filled, run } = require('./support.cjs');

deviceTest('part of an array of vertices is written, counted in elements', async (device) => {
  const triangle = new Float32Array([0, 0.5, -0.5, -0.5, 0.5, -0.5]);
  const vertices = device.createBuffer({
    size: triangle.byteLength,
    usage: GPUBufferUsage.VERTEX | GPUBufferUsage.COPY_DST | GPUBufferUsage.COPY_SRC,
  });
  device.queue.writeBuffer(vertices, 4, triangle, 1, 3);
  assert.deepEqual(await contents(device, vertices, Float32Array), [0, 0.5, -0.5, -0.5, 0, 0]);
});

deviceTest('a storage buffer and its readback buffer start as zeros', async (device) => {
  const size = 1000;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
  const results = device.createBuffer({ label: 'results', size, usage });
  const readback = device.createBuffer({
    size,
    usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
  });
  assert.deepEqual(
    [results.label, results.size, results.usage, results.mapState],
    ['results', size, usage, 'unmapped'],
  );
  assert.deepEqual(await contents(device, readback), Array(size).fill(0));
  device.queue.writeBuffer(readback, 0, new Uint8Array(size).fill(1));
  run(device, (encoder) => encoder.copyBufferToBuffer(results, 0, readback, 0, size));
  assert.deepEqual(await contents(device, readback), Array(size).fill(0));
});

deviceTest('a buffer is mapped, read and unmapped', async (device) => {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: 16, usage });
  device.queue.writeBuffer(buffer, 0, new Uint32Array([2, 3, 5, 7]));

  const mapped = buffer.mapAsync(GPUMapMode.READ, 8, 8);
  assert.equal(buffer.mapState, 'pending');
  await mapped;
  assert.equal(buffer.mapState, 'mapped');
  const range = buffer.getMappedRange(8, 8);
  const copy = range.slice(0);
  buffer.unmap();

  assert.equal(buffer.mapState, 'unmapped');
  assert.equal(range.byteLength, 0);
  assert.deepEqual([...new Uint32Array(copy)], [5, 7]);
});

for (const [args, words] of [
  [[], [0, 0, 0, 0]],
  [[8], [-1, -1, 0, 0]],
  [
    [4, 8],
    [-1, 0, 0, -1],
  ],
]) {
  deviceTest(`clearBuffer(${['buffer', ...args].join(', ')}) clears its range`, async (device) => {
    const buffer = filled(device, Array(16).fill(255));
    run(device, (encoder) => encoder.clearBuffer(buffer, ...args));
    assert.deepEqual(await contents(device, buffer, Int32Array), words);
  });
}
