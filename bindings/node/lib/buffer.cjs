// GPUBuffer.
'use strict';

const { throwing } = require('./addon.cjs');
const { Mapping } = require('./mapping.cjs');
const idl = require('./webidl.cjs');

/** @type {(value: unknown, what: string) => import('./native.js').Buffer} */
let toNativeBuffer;

class GPUBuffer {
  #context;
  #native;
  #label;
  #size;
  #usage;
  /** @type {import('./native.js').Task | undefined} the latest map request */
  #request;
  /** @type {Mapping | undefined} */
  #mapping;

  static {
    toNativeBuffer = (value, what) => {
      if (idl.isObject(value) && #native in value) return value.#native;
      throw new TypeError(`${what} must be a GPUBuffer`);
    };
  }

  /**
   * @param {symbol} key
   * @param {import('./context.cjs').Context} context
   * @param {import('./native.js').Buffer} native
   * @param {{ label: string, size: number, usage: number }} descriptor
   */
  constructor(key, context, native, descriptor) {
    idl.refuseOutsiders(key);
    this.#context = context;
    this.#native = native;
    this.#label = descriptor.label;
    this.#size = descriptor.size;
    this.#usage = descriptor.usage;
  }

  get label() {
    return this.#label;
  }

  set label(value) {
    this.#label = idl.toUSVString(value);
    this.#native.setLabel(this.#label);
  }

  get size() {
    return this.#size;
  }

  get usage() {
    return this.#usage;
  }

  get mapState() {
    return this.#native.mapState();
  }

  /**
   * @param {unknown} mode
   * @param {unknown} [offset]
   * @param {unknown} [size]
   * @returns {Promise<undefined>}
   */
  mapAsync(mode, offset = 0, size = undefined) {
    try {
      const flags = idl.toFlags(mode, 'mapAsync: mode');
      const start = idl.toSize(offset, 'mapAsync: offset');
      const length = idl.toOptionalSize(size, 'mapAsync: size');
      this.#request = throwing(() => this.#native.mapAsync(flags, start, length));
      this.#context.deliverEvents();
      return this.#context.timeline.add(this.#request);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * @param {unknown} [offset]
   * @param {unknown} [size]
   */
  getMappedRange(offset = 0, size = undefined) {
    const start = idl.toSize(offset, 'getMappedRange: offset');
    const length = idl.toOptionalSize(size, 'getMappedRange: size');
    const range = throwing(() => this.#native.getMappedRange(start, length));
    if (this.#mapping === undefined) {
      this.#mapping = new Mapping();
      this.#context.track(this.#mapping);
    }
    return this.#mapping.expose(range);
  }

  /** @returns {undefined} */
  unmap() {
    this.#mapping?.writeBack();
    this.#native.unmap();
    this.#afterUnmap();
  }

  /** @returns {undefined} */
  destroy() {
    this.#native.destroy();
    this.#afterUnmap();
  }

  #afterUnmap() {
    this.#mapping?.detach();
    if (this.#request !== undefined) this.#context.timeline.settleAborted(this.#request);
    this.#request = undefined;
    this.#context.deliverEvents();
  }
}

module.exports = { GPUBuffer, toNativeBuffer };
