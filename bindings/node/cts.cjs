// The provider for the WebGPU conformance suite: index.cjs, and a patch to a global that an
// application would not want. docs/conformance.md says which cases need it.
'use strict';

const { MessagePort } = require('node:worker_threads');
const { create } = require('./index.cjs');
const { isMappedRange } = require('./lib/mapping.cjs');

// WebGPU forbids transferring a mapped range. An engine enforces that with a detach key, which
// Node-API cannot set: left to itself, Node 20 sends a copy instead of throwing.
const { postMessage } = MessagePort.prototype;

/**
 * @param {unknown} message
 * @param {any} [options] a transfer list, or an object that has one
 */
MessagePort.prototype.postMessage = function (message, options) {
  const transfer = Array.from(options?.transfer ?? options ?? []);
  if (transfer.some(isMappedRange)) throw new TypeError('a mapped range cannot be transferred');
  postMessage.call(this, message, transfer);
};

module.exports = { create };
