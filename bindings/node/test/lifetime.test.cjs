// Objects last while JavaScript or their work needs them, and the process lives exactly as long as
// that work.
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
