// The ArrayBuffers that getMappedRange hands out.
//
// JavaScript never holds a pointer into Vulkan memory. A range's bytes are copied into a `store`,
// an ordinary ArrayBuffer that only this file sees, and copied back on unmap. The caller gets an
// alias of the store. Detaching the alias frees nothing, so whatever took its address earlier (a
// file read in flight, `ArrayBuffer.prototype.transfer`) still points at live memory:
// - the addon holds a range's `pin`, and so the store, until V8 lets go of the alias's bytes;
// - after that, `stores` holds the store for as long as the detached alias can be reached.
'use strict';

const { addon } = require('./addon.cjs');

/**
 * @typedef {object} Range
 * @property {import('./native.js').MappedRange} native
 * @property {ArrayBuffer} alias
 * @property {ArrayBuffer} store
 * @property {{ store?: ArrayBuffer }} pin
 */

/** @type {WeakMap<object, ArrayBuffer>} */
const stores = new WeakMap();

/**
 * An attached alias keeps its mapping, so that destroying the device finds it even after the
 * GPUBuffer has been collected.
 * @type {WeakMap<object, Mapping>}
 */
const owners = new WeakMap();

/** The ranges that one buffer has handed out since it was last unmapped. */
class Mapping {
  /** @type {Range[]} */
  #ranges = [];

  /** @param {import('./native.js').MappedRange} native */
  expose(native) {
    const store = new ArrayBuffer(native.size());
    native.read(store);
    const pin = { store };
    // Node would hand over an empty alias already detached.
    const alias = store.byteLength === 0 ? store : addon.alias(store, pin);
    this.#ranges.push({ native, alias, store, pin });
    stores.set(alias, store);
    owners.set(alias, this);
    return alias;
  }

  /** Hands the caller's changes to the buffer. */
  writeBack() {
    for (const { native, store } of this.#ranges) {
      if (native.keepsChanges()) native.write(store);
    }
  }

  detach() {
    for (const { alias, pin } of this.#ranges.splice(0)) {
      owners.delete(alias);
      // The addon drops a pin only between turns of the event loop. Emptying it lets a long
      // synchronous loop of maps be collected as it goes.
      if (addon.detach(alias)) delete pin.store;
    }
  }
}

/** @type {(value: any) => boolean} */
const isMappedRange = (value) => owners.has(value);

module.exports = { Mapping, isMappedRange };
