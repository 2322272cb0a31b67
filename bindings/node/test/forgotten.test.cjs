// Buffers and devices that are never destroyed, in loops that never let the event loop turn.
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { inProcess } = require('./support.cjs');

/** Each program forgets 1,600 MiB, and prints by how many MiB the process grew at the most. */
function assertBounded(main) {
  const grown = Number(inProcess(main).stdout);
  assert.ok(grown < 640, `the process grew by ${grown} MiB`);
}

test('buffers that were written to are freed', () => {
  assertBounded((device) => {
    const [data, before] = [new Uint8Array(4 << 20), process.memoryUsage.rss()];
    for (let round = 0; round < 400; round++) {
      device.queue.writeBuffer(device.createBuffer({ size: data.length, usage: 8 }), 0, data);
    }
    console.log((process.resourceUsage().maxRSS >> 10) - (before >> 20));
  });
});

test('buffers that were mapped, or named in commands that never ran, are freed', () => {
  assertBounded((device) => {
    const before = process.memoryUsage.rss();
    for (let round = 0; round < 400; round++) {
      const buffer = device.createBuffer({ size: 4 << 20, usage: 8, mappedAtCreation: true });
      new Uint8Array(buffer.getMappedRange(0, 8)).fill(1);
      buffer.unmap();
      const encoder = device.createCommandEncoder();
      encoder.clearBuffer(buffer);
      if (round % 2 === 0) encoder.finish();
    }
    console.log((process.resourceUsage().maxRSS >> 10) - (before >> 20));
  });
});

test('commands keep a buffer that has been collected', () => {
  const { stdout } = inProcess(async (device) => {
    const target = device.createBuffer({ size: 4, usage: 9 });
    const encoder = device.createCommandEncoder();
    (() => {
      const source = device.createBuffer({ size: 4, usage: 12 });
      device.queue.writeBuffer(source, 0, new Uint32Array([7]));
      encoder.copyBufferToBuffer(source, target);
    })();
    globalThis.gc();
    device.createBuffer({ size: 64 << 20, usage: 8 });
    device.queue.writeBuffer(device.createBuffer({ size: 4, usage: 12 }), 0, new Uint32Array([8]));
    device.queue.submit([encoder.finish()]);
    await target.mapAsync(GPUMapMode.READ);
    console.log(new Uint32Array(target.getMappedRange())[0]);
  });
  assert.equal(stdout, '7');
});

test('devices are closed, and their threads end', () => {
  const { stdout } = inProcess(async () => {
    const threads = () => require('node:fs').readdirSync('/proc/self/task').length;
    const open = async () => (await navigator.gpu.requestAdapter()).requestDevice();
    const before = threads();
    globalThis.kept = await open();
    const each = threads() - before;
    let most = 0;
    for (let round = 0; round < 40; round++) {
      await open();
      most = Math.max(most, threads() - before);
    }
    console.log(most / each);
  });
  assert.ok(Number(stdout) < 20, `${stdout} devices were open at once`);
});
