// WebGPU's buffer API for Node. Loading this module installs WebGPU's globals and `navigator.gpu`,
// so that code written for a browser finds what it expects.
'use strict';

const { GPU, GPUAdapter } = require('./lib/adapter.cjs');
const { addon, toTable } = require('./lib/addon.cjs');
const { GPUBuffer } = require('./lib/buffer.cjs');
const capabilities = require('./lib/capabilities.cjs');
const { GPUDevice } = require('./lib/device.cjs');
const { GPUCommandBuffer, GPUCommandEncoder } = require('./lib/encoder.cjs');
const errors = require('./lib/errors.cjs');
const { GPUQueue } = require('./lib/queue.cjs');
const idl = require('./lib/webidl.cjs');

/** Nothing here makes one, but code that takes any kind of commands names it in an `instanceof`. */
class GPURenderBundle {
  /** @param {symbol} key */
  constructor(key) {
    idl.refuseOutsiders(key);
  }
}

const interfaces = [
  GPU,
  GPUAdapter,
  GPUBuffer,
  GPUCommandBuffer,
  GPUCommandEncoder,
  GPUDevice,
  GPUQueue,
  GPURenderBundle,
  errors.GPUDeviceLostInfo,
  errors.GPUError,
  errors.GPUInternalError,
  errors.GPUOutOfMemoryError,
  errors.GPUUncapturedErrorEvent,
  errors.GPUValidationError,
  ...Object.values(capabilities),
];

/**
 * @param {string} name
 * @param {unknown} value
 */
function install(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

/** @param {Iterable<string>} [flags] */
function create(flags = []) {
  return new GPU(idl.INTERNAL, idl.toSequence(flags, idl.toUSVString, 'create: flags'));
}

for (const type of interfaces) {
  idl.shapeAsInterface(type);
  install(type.name, type);
}
install('GPUBufferUsage', toTable(addon.bufferUsages()));
install('GPUMapMode', toTable(addon.mapModes()));

// Node has had a `navigator` since version 21, and code that finds one expects its `userAgent`.
if (!('navigator' in globalThis)) {
  install('navigator', { userAgent: `Node.js/${process.versions.node.split('.')[0]}` });
}
if (!('gpu' in navigator)) Object.assign(navigator, { gpu: create() });

module.exports = { create };
