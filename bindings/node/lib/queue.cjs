// GPUQueue.
'use strict';

const { isAnyArrayBuffer, isTypedArray } = require('node:util').types;
const { throwing } = require('./addon.cjs');
const { toNativeBuffer } = require('./buffer.cjs');
const { toNativeCommandBuffer } = require('./encoder.cjs');
const idl = require('./webidl.cjs');

/** @param {ArrayBufferLike | ArrayBufferView} data which is empty if it has been detached */
function bytesOf(data) {
  const isView = ArrayBuffer.isView(data);
  const buffer = isView ? data.buffer : data;
  if (buffer.byteLength === 0) return new Uint8Array(0);
  return new Uint8Array(buffer, isView ? data.byteOffset : 0, data.byteLength);
}

class GPUQueue {
  #context;
  #label;

  /**
   * @param {symbol} key
   * @param {import('./context.cjs').Context} context
   * @param {string} label
   */
  constructor(key, context, label) {
    idl.refuseOutsiders(key);
    this.#context = context;
    this.#label = label;
  }

  get label() {
    return this.#label;
  }

  set label(value) {
    this.#label = idl.toUSVString(value);
  }

  /**
   * @param {unknown} commandBuffers
   * @returns {undefined}
   */
  submit(commandBuffers) {
    const natives = idl.toSequence(
      commandBuffers,
      (item) => toNativeCommandBuffer(item, 'submit: each item'),
      'submit: commandBuffers',
    );
    this.#context.native.submit(natives);
    this.#context.deliverEvents();
  }

  /**
   * @param {unknown} buffer
   * @param {unknown} bufferOffset
   * @param {unknown} data
   * @param {unknown} [dataOffset]
   * @param {unknown} [size]
   * @returns {undefined}
   */
  writeBuffer(buffer, bufferOffset, data, dataOffset = 0, size = undefined) {
    const target = toNativeBuffer(buffer, 'writeBuffer: buffer');
    const offset = idl.toSize(bufferOffset, 'writeBuffer: bufferOffset');
    if (!ArrayBuffer.isView(data) && !isAnyArrayBuffer(data)) {
      throw new TypeError('writeBuffer: data must be an ArrayBuffer, a typed array or a DataView');
    }
    const first = idl.toSize(dataOffset, 'writeBuffer: dataOffset');
    const count = idl.toOptionalSize(size, 'writeBuffer: size');
    const elementSize = isTypedArray(data) ? data.BYTES_PER_ELEMENT : 1;
    const bytes = bytesOf(data);
    const { native } = this.#context;
    throwing(() => native.writeBuffer(target, offset, bytes, elementSize, first, count));
    this.#context.deliverEvents();
  }

  onSubmittedWorkDone() {
    return this.#context.timeline.add(this.#context.native.onSubmittedWorkDone());
  }
}

module.exports = { GPUQueue };
