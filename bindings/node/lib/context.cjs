// What a device shares with the objects made from it: the addon's device, the promises, the open
// mappings, and the way from the addon's events to the device's.
'use strict';

const { getEventListeners } = require('node:events');
const { setImmediate } = require('node:timers');
const { GPUDeviceLostInfo, GPUUncapturedErrorEvent, toGPUError } = require('./errors.cjs');
const { Timeline } = require('./timeline.cjs');
const { INTERNAL } = require('./webidl.cjs');

/** @typedef {WeakRef<import('./mapping.cjs').Mapping>} MappingRef */

class Context {
  timeline = new Timeline(() => this.deliverEvents());
  /** @type {Promise<GPUDeviceLostInfo>} */
  lost;
  /** @type {(info: GPUDeviceLostInfo) => void} */
  #resolveLost = () => {};
  /** @type {Set<MappingRef>} */
  #mappings = new Set();
  /** @type {FinalizationRegistry<MappingRef>} */
  #collected = new FinalizationRegistry((ref) => this.#mappings.delete(ref));
  #target;

  /**
   * @param {import('./native.js').Device} native
   * @param {EventTarget} target
   */
  constructor(native, target) {
    this.native = native;
    this.#target = target;
    this.lost = new Promise((resolve) => (this.#resolveLost = resolve));
  }

  /** Follows every addon call that can raise an error or find the device lost. */
  deliverEvents() {
    const events = this.native.takeEvents();
    if (events === null) return;
    for (const error of events.errors) setImmediate(() => this.#dispatch(toGPUError(error)));
    if (events.loss) this.#resolveLost(new GPUDeviceLostInfo(INTERNAL, events.loss));
  }

  /** @param {import('./errors.cjs').GPUError} error */
  #dispatch(error) {
    const event = new GPUUncapturedErrorEvent('uncapturederror', { error, cancelable: true });
    if (getEventListeners(this.#target, event.type).length === 0) {
      process.emitWarning(error.message, error.constructor.name);
    }
    this.#target.dispatchEvent(event);
  }

  /**
   * Notes a mapping for `destroy` to detach, without keeping it alive.
   * @param {import('./mapping.cjs').Mapping} mapping
   */
  track(mapping) {
    const ref = new WeakRef(mapping);
    this.#mappings.add(ref);
    this.#collected.register(mapping, ref);
  }

  destroy() {
    for (const ref of this.#mappings) ref.deref()?.detach();
    this.native.destroy();
    this.timeline.advance();
  }
}

module.exports = { Context };
