// A device's promises. Each stands for a task of the addon, and they settle in the order in which
// they were made, so only the oldest is ever polled. That poll keeps Node alive until the task
// wakes; with no task, nothing here holds the event loop.
'use strict';

const { setImmediate } = require('node:timers');
const { throwing } = require('./addon.cjs');

/** @typedef {import('./native.js').Task} Task */

class Timeline {
  /** @type {Map<Task, { resolve(value: undefined): void, reject(error: unknown): void }>} */
  #waiting = new Map();
  #scheduled = false;
  #afterPolling;

  /** @param {() => void} afterPolling picks up the errors or the loss that a poll may find */
  constructor(afterPolling) {
    this.#afterPolling = afterPolling;
  }

  /**
   * The promise of a task. It never settles in the turn that made it, unless it is aborted.
   * @param {Task} task
   * @returns {Promise<undefined>}
   */
  add(task) {
    this.#schedule();
    return new Promise((resolve, reject) => this.#waiting.set(task, { resolve, reject }));
  }

  /**
   * Settles, out of turn, a task that has just been aborted. Does nothing to a settled one.
   * @param {Task} task
   */
  settleAborted(task) {
    if (this.#settle(task)) this.#schedule();
  }

  /** Settles the tasks that are done, oldest first, up to the first that is not. */
  advance = () => {
    for (const task of this.#waiting.keys()) {
      if (!this.#settle(task)) break;
    }
    this.#afterPolling();
  };

  #schedule() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.advance();
    });
  }

  /** @param {Task} task */
  #settle(task) {
    const promise = this.#waiting.get(task);
    if (promise === undefined) return false;
    try {
      if (!throwing(() => task.poll(this.advance))) return false;
      promise.resolve(undefined);
    } catch (error) {
      promise.reject(error);
    }
    return this.#waiting.delete(task);
  }
}

module.exports = { Timeline };
