// The ArrayBuffers that getMappedRange hands out.
//
// JavaScript never holds a pointer into Vulkan memory. A range's bytes are copied into a `store`,
// an ordinary ArrayBuffer that only this file sees, and copied back on unmap. The caller gets an
// alias of the store. Detaching the alias frees nothing, so whatever took its address earlier (a
// file read in flight, `ArrayBuffer.prototype.transfer`) still points at live memory:
// - the addon holds a range's `pin`, and so the store, until V8 lets go of the alias's bytes;
// - after that, `stores` holds the store for as long as the detached alias can be reached.
//
// A runtime with V8's sandbox, such as Electron, cannot make an alias. There the caller gets the
// store itself, and detaching moves its bytes to a new ArrayBuffer, which `stores` holds.
'use strict';

const { addon } = require('./addon.cjs');

/**
 * @typedef {object} Range
 * @property {import('./native.js').MappedRange} native
 * @property {ArrayBuffer} alias
 * @property {ArrayBuffer} store
 * @property {{ store?: ArrayBuffer }} pin
 */

/** Whether a write to an alias shows in its store. */
const CAN_ALIAS = (() => {
  const store = new ArrayBuffer(1);
  new Uint8Array(addon.alias(store, { store }))[0] = 1;
  return new Uint8Array(store)[0] === 1;
})();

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
    const alias = CAN_ALIAS && store.byteLength > 0 ? addon.alias(store, pin) : store;
    this.#ranges.push({ native, alias, store, pin });
    stores.set(alias, store);
    owners.set(alias, this);
    return alias;
  }

  /** Hands the caller's changes to the buffer. */
  writeBack() {
    for (const { native, store } of this.#ranges) {
      if (!native.keepsChanges()) continue;
      if (store.byteLength === native.size()) native.write(store);
      else process.emitWarning('unmap: a mapped range was transferred, so its changes are lost');
    }
  }

  detach() {
    for (const { alias, store, pin } of this.#ranges.splice(0)) {
      owners.delete(alias);
      if (alias === store && store.byteLength > 0) {
        stores.set(alias, structuredClone(store, { transfer: [store] }));
      }
      // The addon drops a pin only between turns of the event loop. Emptying it lets a long
      // synchronous loop of maps be collected as it goes.
      if (addon.detach(alias)) delete pin.store;
    }
  }
}

/** @type {(value: any) => boolean} */
const isMappedRange = (value) => owners.has(value);

module.exports = { Mapping, isMappedRange };
