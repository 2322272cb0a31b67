// luma.gl, a library written for browsers, as far as it needs only buffers.
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
require('../index.cjs');

test('luma.gl opens a device, and writes and reads a buffer', async (t) => {
  const { Buffer, luma } = require('@luma.gl/core');
  const { webgpuAdapter } = require('@luma.gl/webgpu');
  const device = await luma.createDevice({ type: 'webgpu', adapters: [webgpuAdapter] });
  t.after(() => device.destroy());
  const usage = Buffer.STORAGE | Buffer.COPY_SRC | Buffer.COPY_DST;
  const buffer = device.createBuffer({ usage, data: new Uint8Array([1, 2, 3, 4, 5, 6, 7, 8]) });
  buffer.write(new Uint8Array([9, 9, 9, 9]), 4);
  assert.deepEqual([...(await buffer.readAsync())], [1, 2, 3, 4, 9, 9, 9, 9]);
});
