// The objects that report trouble: GPU errors, their event, and the reason for a lost device.
'use strict';

const idl = require('./webidl.cjs');

class GPUError {
  #message;

  /**
   * @param {symbol} key
   * @param {unknown[]} args
   */
  constructor(key, args) {
    idl.refuseOutsiders(key);
    idl.requireArguments(args.length, 1, new.target.name);
    this.#message = `${args[0]}`;
  }

  get message() {
    return this.#message;
  }
}

class GPUValidationError extends GPUError {
  /** @param {[message: string]} args */
  constructor(...args) {
    super(idl.INTERNAL, args);
  }
}

class GPUOutOfMemoryError extends GPUError {
  /** @param {[message: string]} args */
  constructor(...args) {
    super(idl.INTERNAL, args);
  }
}

class GPUInternalError extends GPUError {
  /** @param {[message: string]} args */
  constructor(...args) {
    super(idl.INTERNAL, args);
  }
}

class GPUUncapturedErrorEvent extends Event {
  #error;

  /**
   * @param {string} type
   * @param {ConstructorParameters<typeof Event>[1] & { error: GPUError }} init
   */
  constructor(type, init) {
    super(type, init);
    const { error } = idl.toDictionary(init, 'GPUUncapturedErrorEvent: the second argument');
    if (!(error instanceof GPUError)) {
      throw new TypeError('GPUUncapturedErrorEvent: error must be a GPUError');
    }
    this.#error = error;
  }

  get error() {
    return this.#error;
  }
}

class GPUDeviceLostInfo {
  #loss;

  /**
   * @param {symbol} key
   * @param {import('./native.js').Loss} loss
   */
  constructor(key, loss) {
    idl.refuseOutsiders(key);
    this.#loss = loss;
  }

  get reason() {
    return this.#loss.reason;
  }

  get message() {
    return this.#loss.message;
  }
}

/** @type {Record<string, typeof GPUInternalError>} */
const BY_NAME = { GPUValidationError, GPUOutOfMemoryError, GPUInternalError };

/** @param {import('./native.js').Failure} failure */
function toGPUError({ name, message }) {
  return new BY_NAME[name](message);
}

module.exports = {
  GPUDeviceLostInfo,
  GPUError,
  GPUInternalError,
  GPUOutOfMemoryError,
  GPUUncapturedErrorEvent,
  GPUValidationError,
  toGPUError,
};
