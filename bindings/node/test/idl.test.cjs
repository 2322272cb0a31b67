// The shape of the objects, the conversion of arguments, adapters, and the two entry points.
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { inspect } = require('node:util');
const { MessagePort } = require('node:worker_threads');

const { postMessage } = MessagePort.prototype;
const { create } = require('../index.cjs');
const { deviceTest, errorOf, inProcess, newDevice, readable } = require('./support.cjs');

deviceTest('members live on the prototype, and only the API makes objects', async (device) => {
  const adapter = await navigator.gpu.requestAdapter();
  const encoder = device.createCommandEncoder();
  const { features, limits, queue, adapterInfo } = device;
  const objects = [navigator.gpu, adapter, device, features, limits, queue, adapterInfo, encoder];
  for (const object of [...objects, encoder.finish(), readable(device)]) {
    const type = globalThis[object[Symbol.toStringTag]];
    assert.ok(object instanceof type);
    assert.deepEqual(Object.getOwnPropertyNames(object), []);
    assert.notDeepEqual(Object.keys(type.prototype), []);
    assert.throws(() => new type(), TypeError);
  }
  assert.throws(() => (limits.maxBufferSize = 1), TypeError);
  assert.throws(() => (GPUBufferUsage.MAP_READ = 2), TypeError);
});

deviceTest('console.log shows the attributes', (device) => {
  assert.equal(inspect(new GPUInternalError('oh')), "GPUInternalError { message: 'oh' }");
  assert.match(inspect(device), /maxBufferSize: 268435456/);
});

deviceTest('numbers are converted as WebIDL says, or refused', async (device) => {
  const sized = (size) => device.createBuffer({ size, usage: 8 }).size;
  assert.deepEqual(['16', 16.9, { valueOf: () => 16 }, null, -0.5].map(sized), [16, 16, 16, 0, 0]);
  for (const size of [undefined, -1, NaN, Infinity, 2 ** 53, 16n, 'many']) {
    assert.throws(() => sized(size), { name: 'TypeError' }, `${size}`);
  }
  assert.throws(() => device.createBuffer({ size: 4, usage: 2 ** 32 }), /usage must be a number/);
  await assert.rejects(readable(device).mapAsync(), TypeError);
});

deviceTest('an argument of the wrong type is a TypeError', (device) => {
  const [buffer, encoder] = [readable(device), device.createCommandEncoder()];
  for (const call of [
    () => device.createBuffer(),
    () => device.createCommandEncoder(1),
    () => device.pushErrorScope('Validation'),
    () => device.queue.submit(encoder.finish()),
    () => device.queue.submit([buffer]),
    () => device.queue.writeBuffer(buffer, 0, [1, 2, 3, 4]),
    () => device.queue.writeBuffer(Object.create(buffer), 0, new Uint8Array(4)),
    () => encoder.clearBuffer(null),
    () => encoder.copyBufferToBuffer(buffer, 0, buffer),
    () => encoder.pushDebugGroup(),
    () => buffer.unmap.call(encoder),
    () => new GPUValidationError(),
    () => new GPUUncapturedErrorEvent('uncapturederror', { error: new Error() }),
  ]) {
    assert.throws(call, TypeError, `${call}`);
  }
});

deviceTest('labels keep any text, and descriptors may inherit their members', (device) => {
  const label = 'nul\0 "quoted" 🌋';
  const buffer = device.createBuffer(device.createBuffer({ label, size: 4, usage: 8 }));
  const encoder = device.createCommandEncoder({ label });
  encoder.pushDebugGroup(label);
  encoder.insertDebugMarker(label);
  encoder.popDebugGroup();
  const commands = encoder.finish({ label });
  device.queue.submit([commands]);
  buffer.destroy();
  assert.deepEqual([buffer.label, encoder.label, commands.label], [label, label, label]);
  buffer.label = '\ud800';
  assert.equal(buffer.label, '\ufffd');
});

test('an adapter refuses what it lacks, and then gives one device', async () => {
  assert.equal(await navigator.gpu.requestAdapter({ featureLevel: 'Core' }), null);
  const adapter = await navigator.gpu.requestAdapter();
  for (const [descriptor, name] of [
    [{ requiredFeatures: ['shader-f16'] }, 'TypeError'],
    [{ requiredLimits: { maxBufferSize: -1 } }, 'TypeError'],
    [{ requiredLimits: { maxBufferSize: adapter.limits.maxBufferSize + 1 } }, 'OperationError'],
    [{ requiredLimits: { maxBuffers: 1 } }, 'OperationError'],
  ]) {
    await assert.rejects(adapter.requestDevice(descriptor), { name });
  }
  const device = await adapter.requestDevice({
    requiredFeatures: adapter.features,
    requiredLimits: { maxBuffers: undefined },
  });
  assert.deepEqual([...device.features], ['core-features-and-limits']);
  await assert.rejects(adapter.requestDevice(), { name: 'OperationError' });
  device.destroy();
});

test('a device has the buffer size that it asked for', async () => {
  const maxBufferSize = (256 << 20) + 4;
  const device = await newDevice({ requiredLimits: { maxBufferSize } });
  const errorAt = (size) => errorOf(device, () => device.createBuffer({ size, usage: 8 }));
  assert.equal(device.limits.maxBufferSize, maxBufferSize);
  assert.equal(await errorAt(maxBufferSize), null);
  assert.ok((await errorAt(maxBufferSize + 1)) instanceof GPUValidationError);
  device.destroy();
});

test('a buffer of 1 GiB and the default size of immediates are granted', async () => {
  const requiredLimits = { maxBufferSize: 2 ** 30, maxImmediateSize: 64 };
  const device = await newDevice({ requiredLimits });
  const { maxBufferSize, maxImmediateSize } = device.limits;
  assert.deepEqual({ maxBufferSize, maxImmediateSize }, requiredLimits);
  device.destroy();
  const tooGood = newDevice({ requiredLimits: { maxImmediateSize: 68 } });
  await assert.rejects(tooGood, { name: 'OperationError', message: /better than/ });
});

test('flags that cannot be understood are refused by name', () => {
  assert.throws(() => create(['colour=red']), { name: 'TypeError', message: /colour/ });
  assert.throws(() => create(['slabs=maybe']), { name: 'TypeError', message: /slabs=maybe/ });
});

test('an adapter that is not there gives null, and the reason is logged', () => {
  const { stdout, stderr } = inProcess(async () => {
    console.log(await create(['adapter=abacus']).requestAdapter());
  });
  assert.equal(stdout, 'null');
  assert.match(stderr, /abacus/);
});

deviceTest('only the conformance provider makes postMessage refuse a range', (device, t) => {
  assert.equal(MessagePort.prototype.postMessage, postMessage);
  assert.equal(require('../cts.cjs').create, create);

  const { port1 } = new MessageChannel();
  t.after(() => port1.close());
  const range = device.createBuffer({ size: 8, usage: 8, mappedAtCreation: true }).getMappedRange();
  assert.throws(() => port1.postMessage(range, [range]), TypeError);
  assert.throws(() => port1.postMessage(range, { transfer: [range] }), TypeError);
  const plain = new ArrayBuffer(8);
  port1.postMessage(plain, [plain]);
  assert.deepEqual([range.byteLength, plain.byteLength], [8, 0]);
});
