// GPU and GPUAdapter: the way to a device.
'use strict';

const { addon, throwing } = require('./addon.cjs');
const {
  GPUAdapterInfo,
  GPUSupportedFeatures,
  GPUSupportedLimits,
  WGSLLanguageFeatures,
} = require('./capabilities.cjs');
const { GPUDevice } = require('./device.cjs');
const idl = require('./webidl.cjs');

/**
 * A `record<DOMString, GPUSize64 or undefined>`: own keys only, less the undefined ones.
 * @param {unknown} record
 */
function toLimits(record) {
  if (!idl.isObject(record)) throw new TypeError('requestDevice: requiredLimits must be an object');
  return Object.entries(record)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ({ name, value: idl.toSize(value, `requestDevice: ${name}`) }));
}

class GPUAdapter {
  #native;
  #features;
  #limits;
  #info;

  /**
   * @param {symbol} key
   * @param {import('./native.js').Adapter} native
   */
  constructor(key, native) {
    idl.refuseOutsiders(key);
    this.#native = native;
    this.#features = new GPUSupportedFeatures(key, native.features());
    this.#limits = new GPUSupportedLimits(key, native.limits());
    this.#info = new GPUAdapterInfo(key, native.info());
  }

  get features() {
    return this.#features;
  }

  get limits() {
    return this.#limits;
  }

  get info() {
    return this.#info;
  }

  /** @param {unknown} [descriptor] */
  async requestDevice(descriptor = undefined) {
    const members = idl.toDictionary(descriptor, 'requestDevice: descriptor');
    const label = idl.toLabel(members.label);
    const queue = idl.toDictionary(members.defaultQueue, 'requestDevice: defaultQueue');
    const queueLabel = idl.toLabel(queue.label);
    const { requiredFeatures = [], requiredLimits = {} } = members;
    const features = idl.toSequence(
      requiredFeatures,
      idl.toUSVString,
      'requestDevice: requiredFeatures',
    );
    const limits = toLimits(requiredLimits);
    const native = throwing(() => this.#native.requestDevice(features, limits));
    return new GPUDevice(idl.INTERNAL, native, this.#native.info(), label, queueLabel);
  }
}

class GPU {
  #native;
  #wgslLanguageFeatures = new WGSLLanguageFeatures(idl.INTERNAL, []);

  /**
   * @param {symbol} key
   * @param {string[]} flags
   */
  constructor(key, flags) {
    idl.refuseOutsiders(key);
    this.#native = throwing(() => new addon.Gpu(flags));
  }

  get wgslLanguageFeatures() {
    return this.#wgslLanguageFeatures;
  }

  /** There is no canvas, but libraries ask this while they open a device. */
  getPreferredCanvasFormat() {
    return 'bgra8unorm';
  }

  /** @param {unknown} [options] */
  async requestAdapter(options = undefined) {
    const {
      featureLevel = 'core',
      forceFallbackAdapter,
      powerPreference = 'high-performance',
    } = idl.toDictionary(options, 'requestAdapter: options');
    const level = `${featureLevel}`;
    // The preference is only a hint: the flag `adapter` is what chooses.
    idl.toEnum(
      powerPreference,
      ['low-power', 'high-performance'],
      'requestAdapter: powerPreference',
    );
    const native = this.#native.requestAdapter(level, Boolean(forceFallbackAdapter));
    return native && new GPUAdapter(idl.INTERNAL, native);
  }
}

module.exports = { GPU, GPUAdapter };
