// Writes, encoders, submits and the order of promises.
'use strict';

const assert = require('node:assert/strict');
const support = require('./support.cjs');
const { assertInvalid, contents, deviceTest, filled, newDevice, readable, run } = support;

const counting = (length) => Uint8Array.from({ length }, (_, index) => index);

deviceTest('offsets count elements of a typed array, and bytes of other data', async (device) => {
  const bytes = counting(96);
  const shared = new SharedArrayBuffer(96);
  new Uint8Array(shared).set(bytes);
  const arrays = [Int8Array, Uint8ClampedArray, Uint16Array, Float32Array, BigInt64Array];
  for (const [data, start, unit] of [
    ...arrays.map((Type) => [new Type(bytes.buffer, 8), 8, Type.BYTES_PER_ELEMENT]),
    [bytes.buffer, 0, 1],
    [shared, 0, 1],
    [new DataView(bytes.buffer, 5, 20), 5, 1],
    [Buffer.from(bytes).subarray(1), 1, 1],
  ]) {
    const buffer = readable(device, 4 * unit);
    device.queue.writeBuffer(buffer, 0, data, 3, 4);
    const expected = bytes.slice(start + 3 * unit, start + 7 * unit);
    assert.deepEqual(await contents(device, buffer), [...expected], data.constructor.name);
  }
});

deviceTest('a write copies its data before it returns', async (device) => {
  const buffer = readable(device, 4);
  const data = new Uint8Array([1, 2, 3, 4]);
  device.queue.writeBuffer(buffer, 0, data);
  data.fill(9);
  assert.deepEqual(await contents(device, buffer), [1, 2, 3, 4]);
});

deviceTest('a selection outside the data, or not of whole words, throws', (device) => {
  const view = new Uint16Array(new ArrayBuffer(64), 8, 4);
  for (const selection of [[5], [2, 4], [1], [0, 3], [2 ** 53 - 1, 2 ** 53 - 1]]) {
    assert.throws(() => device.queue.writeBuffer(readable(device), 0, view, ...selection), {
      name: 'OperationError',
    });
  }
});

deviceTest('data that an argument detaches is empty', (device) => {
  for (const wrap of [(b) => b, (b) => new Uint32Array(b), (b) => new DataView(b)]) {
    const bytes = new ArrayBuffer(16);
    const data = wrap(bytes);
    const size = { valueOf: () => structuredClone(bytes, { transfer: [bytes] }).byteLength };
    assert.throws(() => device.queue.writeBuffer(readable(device), 0, data, 0, size), {
      name: 'OperationError',
    });
  }
});

deviceTest('a refused write leaves the buffer and the queue usable', async (device) => {
  const buffer = readable(device, 4);
  device.queue.writeBuffer(buffer, 0, counting(4));
  await assertInvalid(device, /0\.\.8/, () => device.queue.writeBuffer(buffer, 0, counting(8)));
  assert.deepEqual(await contents(device, buffer), [0, 1, 2, 3]);
});

deviceTest('copyBufferToBuffer takes each of its argument lists', async (device) => {
  const source = filled(device, [1, 0, 0, 0, 2, 0, 0, 0]);
  for (const [args, words] of [
    [(target) => [target], [1, 2, 0]],
    [(target) => [target, 4], [1, 0, 0]],
    [(target) => [target, undefined], [1, 2, 0]],
    [(target) => [4, target, 8], [0, 0, 2]],
    [(target) => [0, target, 4, 4], [0, 1, 0]],
  ]) {
    const target = readable(device, 12);
    run(device, (encoder) => encoder.copyBufferToBuffer(source, ...args(target)));
    assert.deepEqual(await contents(device, target, Uint32Array), words);
  }
});

deviceTest('an encoder reports its first error at finish', async (device) => {
  const encoder = device.createCommandEncoder();
  encoder.clearBuffer(readable(device), 2, 4);
  encoder.popDebugGroup();
  let commands;
  await assertInvalid(device, /multiple of 4/, () => (commands = encoder.finish()));
  await assertInvalid(device, /invalid/, () => device.queue.submit([commands]));
});

deviceTest('a finished encoder refuses every call, and its commands stand', async (device) => {
  const [source, buffer] = [filled(device, counting(8)), filled(device, counting(8))];
  const encoder = device.createCommandEncoder();
  encoder.clearBuffer(buffer, 4);
  const commands = encoder.finish();
  for (const call of [
    () => encoder.clearBuffer(buffer),
    () => encoder.copyBufferToBuffer(source, buffer),
    () => encoder.pushDebugGroup('late'),
    () => encoder.popDebugGroup(),
    () => encoder.insertDebugMarker('late'),
    () => encoder.finish(),
  ]) {
    await assertInvalid(device, /finished/, call);
  }
  device.queue.submit(new Set([commands]));
  assert.deepEqual(await contents(device, buffer), [0, 1, 2, 3, 0, 0, 0, 0]);
});

deviceTest('a buffer of another device is refused', async (device, t) => {
  const other = await newDevice();
  t.after(() => other.destroy());
  const write = () => device.queue.writeBuffer(readable(other), 0, counting(4));
  await assertInvalid(device, /another device/, write);
});

deviceTest('maps and work-done notices settle in call order', async (device) => {
  const settled = [];
  const promises = Array.from({ length: 300 }, async (_, index) => {
    const buffer = readable(device, 1 << 16);
    if (index % 3 === 0) run(device, (encoder) => encoder.clearBuffer(buffer));
    await (index % 2 ? device.queue.onSubmittedWorkDone() : buffer.mapAsync(GPUMapMode.READ));
    settled.push(index);
  });
  await Promise.all(promises);
  assert.deepEqual(settled, [...promises.keys()]);
});
