// Errors call an object by the label that it has now.
'use strict';

const assert = require('node:assert/strict');
const { assertInvalid, deviceTest, filled, newDevice, readable, run } = require('./support.cjs');

/** Matches a message that names the label `new` and no other. */
const NEW = /^[^"]*"new"[^"]*$/;

function renamed(object, label = 'new') {
  object.label = label;
  return object;
}

deviceTest('a call on a buffer names it', async (device) => {
  for (const label of ['old', undefined]) {
    const buffer = renamed(device.createBuffer({ label, size: 8, usage: 4 }));
    await assertInvalid(device, NEW, () => device.queue.writeBuffer(buffer, 0, new Uint8Array(4)));
    await assertInvalid(device, NEW, () => run(device, (encoder) => encoder.clearBuffer(buffer)));
    await assertInvalid(device, NEW, () => assert.rejects(buffer.mapAsync(1), { message: NEW }));
    assert.throws(() => buffer.getMappedRange(), { message: NEW });
  }
});

deviceTest('an invalid buffer is named, and an empty label names nothing', async (device) => {
  let buffer;
  const write = () => device.queue.writeBuffer(buffer, 0, new Uint8Array(4));
  await assertInvalid(device, /"old"/, () => {
    buffer = renamed(device.createBuffer({ label: 'old', size: 8, usage: 0 }));
  });
  await assertInvalid(device, NEW, write);
  buffer.label = '';
  await assertInvalid(device, /^[^"]*$/, write);
});

deviceTest('of two buffers that began with one label, the right one is named', async (device) => {
  for (const labels of [
    ['new', 'other'],
    ['other', 'new'],
  ]) {
    const buffers = labels.map((label) => renamed(filled(device, Array(label.length * 4).fill(0))));
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(...buffers, 4);
    buffers.forEach((buffer, index) => renamed(buffer, labels[index]));
    const tooLong = (encoder) => encoder.copyBufferToBuffer(...buffers, 16);
    await assertInvalid(device, NEW, () => run(device, tooLong));
    buffers[labels.indexOf('new')].destroy();
    await assertInvalid(device, NEW, () => device.queue.submit([encoder.finish()]));
  }
});

deviceTest('encoders and command buffers are named', async (device, t) => {
  const encoder = (owner = device) => owner.createCommandEncoder({ label: 'old' });
  for (const spoil of [(e) => e.popDebugGroup(), (e) => e.pushDebugGroup('group')]) {
    const spoiled = renamed(encoder());
    spoil(spoiled);
    await assertInvalid(device, NEW, () => spoiled.finish());
  }
  const commands = renamed(encoder().finish());
  await assertInvalid(device, NEW, () => device.queue.submit([commands, commands]));

  const other = await newDevice();
  t.after(() => other.destroy());
  const foreign = encoder(other).finish({ label: 'new' });
  await assertInvalid(device, NEW, () => device.queue.submit([encoder().finish(), foreign]));
  await assertInvalid(device, NEW, () =>
    run(device, (e) => e.clearBuffer(renamed(readable(other)))),
  );
});
