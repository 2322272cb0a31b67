// A range's memory stays valid while anything can reach it, and goes when nothing can.
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { inProcess } = require('./support.cjs');

test('a range outlives its buffer and its device, whose collection is no loss', () => {
  const { stdout } = inProcess(async () => {
    let device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const collected = new WeakRef(device);
    device.lost.then(() => console.log('lost'));
    const descriptor = { size: 64 << 20, usage: 4, mappedAtCreation: true };
    const bytes = new Uint8Array(device.createBuffer(descriptor).getMappedRange()).fill(7);
    device = null;
    for (let round = 0; round < 5; round++) {
      await new Promise(setImmediate);
      globalThis.gc();
    }
    console.log(collected.deref(), bytes.length, bytes.at(-1), bytes.fill(8).at(-1));
  });
  assert.equal(stdout, `undefined ${64 << 20} 7 8`);
});

test('destroying the device detaches the range of a collected buffer', () => {
  const { stdout } = inProcess(async (device) => {
    let buffer = device.createBuffer({ size: 16, usage: 4, mappedAtCreation: true });
    const [range, collected] = [buffer.getMappedRange(), new WeakRef(buffer)];
    buffer = null;
    await new Promise(setImmediate);
    globalThis.gc();
    device.destroy();
    console.log(collected.deref(), range.byteLength);
  });
  assert.equal(stdout, 'undefined 0');
});

test('ranges are collected within one synchronous loop', () => {
  const { stdout } = inProcess((device) => {
    for (let round = 0; round < 64; round++) {
      const buffer = device.createBuffer({ size: 4 << 20, usage: 4, mappedAtCreation: true });
      buffer.getMappedRange();
      buffer.destroy();
    }
    // The second collection waits for the first one's frees.
    globalThis.gc();
    globalThis.gc();
    console.log(process.memoryUsage().arrayBuffers >> 20);
  });
  assert.ok(Number(stdout) < 16, `${stdout} of 256 MiB are still held`);
});

test('bytes that a stream took from a range stay valid after destroy', () => {
  const { stdout } = inProcess(async (device) => {
    const buffer = device.createBuffer({ size: 64 << 20, usage: 4, mappedAtCreation: true });
    const start = (controller) => controller.enqueue(new Uint8Array(buffer.getMappedRange()));
    const { value } = await new ReadableStream({ type: 'bytes', start }).getReader().read();
    device.destroy();
    for (let round = 0; round < 5; round++) {
      await new Promise(setImmediate);
      globalThis.gc();
    }
    console.log(value.length, value.fill(7).at(-1));
  });
  assert.equal(stdout, `${64 << 20} 7`);
});

test('a file read into a range may finish after destroy', () => {
  const { stdout } = inProcess(async (device) => {
    const fs = require('node:fs');
    const folder = fs.mkdtempSync(`${require('node:os').tmpdir()}/vkbuf-`);
    require('node:child_process').execFileSync('mkfifo', [`${folder}/pipe`]);
    const pipe = fs.openSync(`${folder}/pipe`, 'r+');
    fs.rmSync(folder, { recursive: true });

    // Freeing this much unmaps it, so the kernel would fail the read with EFAULT.
    const buffer = device.createBuffer({ size: 64 << 20, usage: 4, mappedAtCreation: true });
    fs.read(pipe, new Uint8Array(buffer.getMappedRange()), (error, n) => console.log(error, n));
    device.destroy();
    for (let round = 0; round < 5; round++) {
      await new Promise(setImmediate);
      globalThis.gc();
    }
    fs.writeSync(pipe, 'late');
  });
  assert.equal(stdout, 'null 4');
});
