// Loads the addon, and turns its failures into the exceptions that WebGPU names.
'use strict';

const { join } = require('node:path');

/** @type {typeof import('./native.js')} */
const addon = require(join(__dirname, '..', 'vkbuf.node'));

/**
 * Runs an addon call that can throw. The addon puts the exception's name in `code`.
 * @template T
 * @param {() => T} call
 * @returns {T}
 */
function throwing(call) {
  try {
    return call();
  } catch (error) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
    if (code === 'OperationError' || code === 'AbortError') throw new DOMException(message, code);
    if (code === 'RangeError') throw new RangeError(message, { cause: error });
    if (code === 'TypeError') throw new TypeError(message, { cause: error });
    throw error;
  }
}

/**
 * @param {import('./native.js').Entry[]} entries
 * @returns {Readonly<Record<string, number>>}
 */
function toTable(entries) {
  return Object.freeze(Object.fromEntries(entries.map(({ name, value }) => [name, value])));
}

module.exports = { addon, throwing, toTable };
