// Error scopes, uncaptured errors and a destroyed device.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { deviceTest, inProcess, newDevice, readable, run } = require('./support.cjs');

const fail = (device, label = '') => device.createBuffer({ label, size: 4, usage: 0 });

deviceTest(
  'the innermost scope of its class takes an error, and keeps the first',
  async (device) => {
    for (const filter of ['validation', 'validation', 'internal', 'out-of-memory']) {
      device.pushErrorScope(filter);
    }
    fail(device, 'first');
    fail(device, 'second');
    const popped = await Promise.all([1, 2, 3, 4].map(() => device.popErrorScope()));
    assert.match(popped[2].message, /first/);
    assert.deepEqual(popped.toSpliced(2, 1), [null, null, null]);
  },
);

test('a pop with no scope is rejected', async () => {
  const device = await newDevice();
  await assert.rejects(device.popErrorScope(), { name: 'OperationError' });
  device.destroy();
});

test('an uncaptured error is an event, after the call has returned', async () => {
  const device = await newDevice();
  fail(device, 'stray');
  const [event] = await once(device, 'uncapturederror');
  assert.ok(event instanceof GPUUncapturedErrorEvent);
  assert.ok(event.error instanceof GPUValidationError);
  assert.match(event.error.message, /stray/);
  device.destroy();
});

deviceTest('onuncapturederror is one listener, which moves only when cleared', (device) => {
  const order = [];
  const note = (name) => () => order.push(name);
  const dispatch = () => device.dispatchEvent(new Event('uncapturederror'));
  device.onuncapturederror = note('a');
  device.addEventListener('uncapturederror', note('L'));
  device.onuncapturederror = note('b');
  dispatch();
  device.onuncapturederror = 'not a function';
  assert.equal(device.onuncapturederror, null);
  dispatch();
  device.onuncapturederror = note('c');
  dispatch();
  assert.equal(order.join(''), 'bLLLc');
});

test('an error that nobody handles is logged, even as the program ends', () => {
  const unhandled = inProcess((device) => device.createBuffer({ size: 4, usage: 0 }));
  assert.equal(unhandled.stderr.match(/GPUValidationError: .*usage/g)?.length, 1);

  const handled = inProcess((device) => {
    device.onuncapturederror = () => console.log('handled');
    device.createBuffer({ size: 4, usage: 0 });
  });
  assert.deepEqual(handled, { stdout: 'handled', stderr: '' });
});

test('a destroyed device settles everything and raises nothing', async () => {
  const device = await newDevice();
  device.onuncapturederror = (event) => assert.fail(event.error.message);
  const buffer = readable(device);
  run(device, (encoder) => encoder.clearBuffer(buffer));
  const done = device.queue.onSubmittedWorkDone();
  device.pushErrorScope('validation');
  fail(device);
  device.destroy();
  device.destroy();

  assert.equal((await device.lost).reason, 'destroyed');
  assert.deepEqual([await device.popErrorScope(), await device.popErrorScope()], [null, null]);
  fail(device);
  device.queue.writeBuffer(buffer, 1, new Uint8Array(4));
  run(device, (encoder) => encoder.popDebugGroup());
  const late = device.createBuffer({ size: 8, usage: 8, mappedAtCreation: true });
  assert.equal(late.getMappedRange().byteLength, 8);
  await assert.rejects(buffer.mapAsync(GPUMapMode.READ), { name: 'AbortError' });
  await Promise.all([done, device.queue.onSubmittedWorkDone()]);
});
