// The read-only objects that describe an adapter or a device: features, limits and info.
'use strict';

const { addon, toTable } = require('./addon.cjs');
const idl = require('./webidl.cjs');

/** Gives a class of its own to each of WebGPU's `readonly setlike<DOMString>` interfaces. */
function setlike(/** @type {string} */ name) {
  class Setlike {
    #names;

    /**
     * @param {symbol} key
     * @param {string[]} names
     */
    constructor(key, names) {
      idl.refuseOutsiders(key);
      this.#names = new Set(names);
    }

    get size() {
      return this.#names.size;
    }

    /** @param {unknown} value */
    has(value) {
      return this.#names.has(`${value}`);
    }

    keys() {
      return this.#names.keys();
    }

    values() {
      return this.#names.values();
    }

    entries() {
      return this.#names.entries();
    }

    /**
     * @param {(value: string, key: string, set: this) => void} callback
     * @param {unknown} [thisArg]
     */
    forEach(callback, thisArg = undefined) {
      for (const value of this.#names) callback.call(thisArg, value, value, this);
    }

    [Symbol.iterator]() {
      return this.#names.values();
    }
  }
  return Object.defineProperty(Setlike, 'name', { value: name });
}

const GPUSupportedFeatures = setlike('GPUSupportedFeatures');
const WGSLLanguageFeatures = setlike('WGSLLanguageFeatures');

class GPUSupportedLimits {
  #values;

  static {
    for (const { name } of addon.defaultLimits()) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        /** @this {GPUSupportedLimits} */
        get() {
          return this.#values[name];
        },
      });
    }
  }

  /**
   * @param {symbol} key
   * @param {import('./native.js').Entry[]} limits
   */
  constructor(key, limits) {
    idl.refuseOutsiders(key);
    this.#values = toTable(limits);
  }
}

class GPUAdapterInfo {
  #info;

  /**
   * @param {symbol} key
   * @param {import('./native.js').AdapterInfo} info
   */
  constructor(key, info) {
    idl.refuseOutsiders(key);
    this.#info = info;
  }

  get vendor() {
    return this.#info.vendor;
  }

  get architecture() {
    return this.#info.architecture;
  }

  get device() {
    return this.#info.device;
  }

  get description() {
    return this.#info.description;
  }

  get subgroupMinSize() {
    return this.#info.subgroupMinSize;
  }

  get subgroupMaxSize() {
    return this.#info.subgroupMaxSize;
  }

  get isFallbackAdapter() {
    return this.#info.isFallbackAdapter;
  }
}

module.exports = { GPUAdapterInfo, GPUSupportedFeatures, GPUSupportedLimits, WGSLLanguageFeatures };
