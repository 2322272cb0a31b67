// Memory stays valid while JavaScript can reach it and goes when it cannot, and the process lives
// exactly as long as its work.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { Worker } = require('node:worker_threads');
const { contents, deviceTest, inProcess, program, writable } = require('./support.cjs');

test('the process waits for a pending map, then exits with its device alive', () => {
  const { stdout, stderr } = inProcess((device) => {
    const buffer = device.createBuffer({ size: 128 << 20, usage: 9 });
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(buffer);
    device.queue.submit([encoder.finish()]);
    globalThis.kept = device;
    device.lost.then(() => console.log('lost'));
    buffer.mapAsync(GPUMapMode.READ).then(() => console.log(buffer.mapState));
  });
  assert.deepEqual({ stdout, stderr }, { stdout: 'mapped', stderr: '' });
});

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

test('a pending map completes though nothing holds its buffer or its device', () => {
  const { stdout } = inProcess(async () => {
    const mapped = navigator.gpu
      .requestAdapter()
      .then((adapter) => adapter.requestDevice())
      .then((device) => device.createBuffer({ size: 64 << 20, usage: 1 }).mapAsync(1));
    const collector = setInterval(globalThis.gc, 0);
    console.log(await mapped.then(() => 'mapped'));
    clearInterval(collector);
  });
  assert.equal(stdout, 'mapped');
});

test('large buffers that are forgotten get collected, with no other garbage', () => {
  const { stdout } = inProcess(async (device) => {
    const first = new WeakRef(device.createBuffer({ size: 32 << 20, usage: 8 }));
    for (let round = 0; round < 16; round++) {
      await new Promise(setImmediate);
      device.createBuffer({ size: 32 << 20, usage: 8 });
    }
    console.log(first.deref());
  });
  assert.equal(stdout, 'undefined');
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

deviceTest('a transfer list takes nothing from a range', async (device) => {
  const buffer = writable(device, 8);
  await buffer.mapAsync(GPUMapMode.WRITE);
  const range = buffer.getMappedRange();
  new Uint32Array(range)[0] = 1;
  try {
    new Uint32Array(structuredClone(range, { transfer: [range] })).fill(9);
  } catch (error) {
    // Node 20 sends a copy; later versions refuse.
    assert.equal(error.name, 'DataCloneError');
  }
  new Uint32Array(range)[1] = 2;
  buffer.unmap();
  assert.deepEqual(await contents(device, buffer, Uint32Array), [1, 2]);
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

test('a worker can be ended with maps pending and ranges attached', async () => {
  const main = async (device) => {
    const buffer = device.createBuffer({ size: 16, usage: 4, mappedAtCreation: true });
    globalThis.range = buffer.getMappedRange();
    for (;;) {
      const large = device.createBuffer({ size: 16 << 20, usage: 1 });
      const mapped = large.mapAsync(GPUMapMode.READ);
      require('node:worker_threads').parentPort.postMessage(large.mapState);
      await mapped;
      large.destroy();
    }
  };
  for (let round = 0; round < 3; round++) {
    const worker = new Worker(program(main), { eval: true });
    assert.deepEqual(await once(worker, 'message'), ['pending']);
    assert.equal(await worker.terminate(), 1);
  }
});
