// GPUDevice.
'use strict';

const { throwing } = require('./addon.cjs');
const { GPUBuffer } = require('./buffer.cjs');
const { GPUAdapterInfo, GPUSupportedFeatures, GPUSupportedLimits } = require('./capabilities.cjs');
const { Context } = require('./context.cjs');
const { GPUCommandEncoder } = require('./encoder.cjs');
const { toGPUError } = require('./errors.cjs');
const { GPUQueue } = require('./queue.cjs');
const idl = require('./webidl.cjs');

class GPUDevice extends EventTarget {
  #context;
  #label;
  #queue;
  #features;
  #limits;
  #adapterInfo;
  /** @type {object | null} */
  #handler = null;

  /** The one listener that stands for `onuncapturederror`, whichever function that holds. */
  #callHandler = (/** @type {Event} */ event) => {
    if (typeof this.#handler === 'function' && this.#handler.call(this, event) === false) {
      event.preventDefault();
    }
  };

  /**
   * @param {symbol} key
   * @param {import('./native.js').Device} native
   * @param {import('./native.js').AdapterInfo} info
   * @param {string} label
   * @param {string} queueLabel
   */
  constructor(key, native, info, label, queueLabel) {
    idl.refuseOutsiders(key);
    super();
    this.#context = new Context(native, this);
    this.#label = label;
    this.#queue = new GPUQueue(key, this.#context, queueLabel);
    this.#features = new GPUSupportedFeatures(key, native.features());
    this.#limits = new GPUSupportedLimits(key, native.limits());
    this.#adapterInfo = new GPUAdapterInfo(key, info);
  }

  get label() {
    return this.#label;
  }

  set label(value) {
    this.#label = idl.toUSVString(value);
  }

  get queue() {
    return this.#queue;
  }

  get features() {
    return this.#features;
  }

  get limits() {
    return this.#limits;
  }

  get adapterInfo() {
    return this.#adapterInfo;
  }

  get lost() {
    return this.#context.lost;
  }

  get onuncapturederror() {
    return this.#handler;
  }

  set onuncapturederror(value) {
    this.#handler = idl.isObject(value) ? value : null;
    // Adding a listener that is already there leaves it in its place.
    if (this.#handler === null) super.removeEventListener('uncapturederror', this.#callHandler);
    else super.addEventListener('uncapturederror', this.#callHandler);
  }

  /** @param {unknown} descriptor */
  createBuffer(descriptor) {
    const members = idl.toDictionary(descriptor, 'createBuffer: descriptor');
    const label = idl.toLabel(members.label);
    const mapped = Boolean(members.mappedAtCreation);
    const size = idl.toSize(members.size, 'createBuffer: size');
    const usage = idl.toFlags(members.usage, 'createBuffer: usage');
    const native = throwing(() => this.#context.native.createBuffer(label, size, usage, mapped));
    this.#context.deliverEvents();
    return new GPUBuffer(idl.INTERNAL, this.#context, native, { label, size, usage });
  }

  /** @param {unknown} [descriptor] */
  createCommandEncoder(descriptor = undefined) {
    const { label } = idl.toDictionary(descriptor, 'createCommandEncoder: descriptor');
    return new GPUCommandEncoder(idl.INTERNAL, this.#context, idl.toLabel(label));
  }

  /**
   * @param {unknown} filter
   * @returns {undefined}
   */
  pushErrorScope(filter) {
    const name = `${filter}`;
    throwing(() => this.#context.native.pushErrorScope(name));
  }

  async popErrorScope() {
    const failure = throwing(() => this.#context.native.popErrorScope());
    return failure && toGPUError(failure);
  }

  /** @returns {undefined} */
  destroy() {
    this.#context.destroy();
  }
}

module.exports = { GPUDevice };
