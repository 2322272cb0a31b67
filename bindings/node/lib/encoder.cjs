// GPUCommandEncoder and GPUCommandBuffer.
'use strict';

const { toNativeBuffer } = require('./buffer.cjs');
const idl = require('./webidl.cjs');

/** @type {(value: unknown, what: string) => import('./native.js').CommandBuffer} */
let toNativeCommandBuffer;

class GPUCommandBuffer {
  #native;
  #label;

  static {
    toNativeCommandBuffer = (value, what) => {
      if (idl.isObject(value) && #native in value) return value.#native;
      throw new TypeError(`${what} must be a GPUCommandBuffer`);
    };
  }

  /**
   * @param {symbol} key
   * @param {import('./native.js').CommandBuffer} native
   * @param {string} label
   */
  constructor(key, native, label) {
    idl.refuseOutsiders(key);
    this.#native = native;
    this.#label = label;
    if (label !== '') native.setLabel(label);
  }

  get label() {
    return this.#label;
  }

  set label(value) {
    this.#label = idl.toUSVString(value);
    this.#native.setLabel(this.#label);
  }
}

class GPUCommandEncoder {
  #context;
  #native;
  #label;

  /**
   * @param {symbol} key
   * @param {import('./context.cjs').Context} context
   * @param {string} label
   */
  constructor(key, context, label) {
    idl.refuseOutsiders(key);
    this.#context = context;
    this.#native = context.native.createCommandEncoder(label);
    this.#label = label;
  }

  get label() {
    return this.#label;
  }

  set label(value) {
    this.#label = idl.toUSVString(value);
    this.#native.setLabel(this.#label);
  }

  /**
   * @param {unknown} buffer
   * @param {unknown} [offset]
   * @param {unknown} [size]
   * @returns {undefined}
   */
  clearBuffer(buffer, offset = 0, size = undefined) {
    this.#native.clearBuffer(
      toNativeBuffer(buffer, 'clearBuffer: buffer'),
      idl.toSize(offset, 'clearBuffer: offset'),
      idl.toOptionalSize(size, 'clearBuffer: size'),
    );
    this.#context.deliverEvents();
  }

  /**
   * WebIDL picks the overload by the number of arguments.
   * @param {unknown[]} args
   * @returns {undefined}
   */
  copyBufferToBuffer(...args) {
    const [source, sourceOffset, destination, destinationOffset, size] =
      args.length < 4 ? [args[0], 0, args[1], 0, args[2]] : args;
    this.#native.copyBufferToBuffer(
      toNativeBuffer(source, 'copyBufferToBuffer: source'),
      idl.toSize(sourceOffset, 'copyBufferToBuffer: sourceOffset'),
      toNativeBuffer(destination, 'copyBufferToBuffer: destination'),
      idl.toSize(destinationOffset, 'copyBufferToBuffer: destinationOffset'),
      idl.toOptionalSize(size, 'copyBufferToBuffer: size'),
    );
    this.#context.deliverEvents();
  }

  /**
   * @param {unknown} groupLabel
   * @returns {undefined}
   */
  pushDebugGroup(groupLabel) {
    idl.requireArguments(arguments.length, 1, 'pushDebugGroup');
    this.#native.pushDebugGroup(idl.toUSVString(groupLabel));
    this.#context.deliverEvents();
  }

  /** @returns {undefined} */
  popDebugGroup() {
    this.#native.popDebugGroup();
    this.#context.deliverEvents();
  }

  /**
   * @param {unknown} markerLabel
   * @returns {undefined}
   */
  insertDebugMarker(markerLabel) {
    idl.requireArguments(arguments.length, 1, 'insertDebugMarker');
    this.#native.insertDebugMarker(idl.toUSVString(markerLabel));
    this.#context.deliverEvents();
  }

  /** @param {unknown} [descriptor] */
  finish(descriptor = undefined) {
    const label = idl.toLabel(idl.toDictionary(descriptor, 'finish: descriptor').label);
    const native = this.#native.finish();
    this.#context.deliverEvents();
    return new GPUCommandBuffer(idl.INTERNAL, native, label);
  }
}

module.exports = { GPUCommandBuffer, GPUCommandEncoder, toNativeCommandBuffer };
