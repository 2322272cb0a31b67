// WebIDL's conversions and object shape. A conversion may run the caller's code (a getter, a
// `valueOf`), so every method converts all of its arguments before it reads any state.
'use strict';

const { inspect } = require('node:util');

/** Constructors that WebGPU keeps to itself take this as their first argument. */
const INTERNAL = Symbol('internal');

/** @param {unknown} key */
function refuseOutsiders(key) {
  if (key !== INTERNAL) throw new TypeError('Illegal constructor');
}

/**
 * Shows an object's attributes in `console.log`, which would otherwise find no property.
 * @this {any}
 * @param {number | null} depth
 * @param {import('node:util').InspectOptions} options
 */
function showAttributes(depth, options) {
  /** @type {Record<string, unknown>} */
  const attributes = {};
  for (const name in this) {
    if (typeof this[name] !== 'function') attributes[name] = this[name];
  }
  return `${this[Symbol.toStringTag]} ${inspect(attributes, { ...options, depth })}`;
}

/**
 * Makes a class look like a WebIDL interface: enumerable members and a string tag.
 * @param {Function} type
 */
function shapeAsInterface(type) {
  for (const name of Object.getOwnPropertyNames(type.prototype)) {
    if (name !== 'constructor') Object.defineProperty(type.prototype, name, { enumerable: true });
  }
  Object.defineProperties(type.prototype, {
    [Symbol.toStringTag]: { value: type.name, configurable: true },
    [inspect.custom]: { value: showAttributes, configurable: true },
  });
}

/**
 * An `[EnforceRange]` unsigned integer.
 * @param {any} value
 * @param {number} max
 * @param {string} what
 */
function toUnsigned(value, max, what) {
  const integer = Math.trunc(+value);
  if (!(integer >= 0 && integer <= max)) {
    throw new TypeError(`${what} must be a number from 0 to ${max}`);
  }
  return Math.abs(integer); // never -0
}

/** @type {(value: unknown, what: string) => number} */
const toFlags = (value, what) => toUnsigned(value, 0xffff_ffff, what);

/** @type {(value: unknown, what: string) => number} */
const toSize = (value, what) => toUnsigned(value, Number.MAX_SAFE_INTEGER, what);

/** @type {(value: unknown, what: string) => number | undefined} */
const toOptionalSize = (value, what) => (value === undefined ? undefined : toSize(value, what));

/** @type {(value: unknown) => string} */
const toUSVString = (value) => `${value}`.toWellFormed();

/** @type {(value: unknown) => string} */
const toLabel = (value) => (value === undefined ? '' : toUSVString(value));

/**
 * @param {unknown} value
 * @param {readonly string[]} names
 * @param {string} what
 */
function toEnum(value, names, what) {
  const name = `${value}`;
  if (!names.includes(name)) throw new TypeError(`${what} must be one of: ${names.join(', ')}`);
  return name;
}

/** @type {(value: unknown) => value is Record<string | symbol, any>} */
const isObject = (value) => Object(value) === value;

/**
 * A dictionary: its members are read one by one, inherited ones too.
 * @param {unknown} value
 * @param {string} what
 * @returns {Record<string, unknown>}
 */
function toDictionary(value, what) {
  if (value === undefined || value === null) return {};
  if (!isObject(value)) throw new TypeError(`${what} must be an object`);
  return value;
}

/**
 * @template T
 * @param {unknown} value
 * @param {(item: unknown) => T} convert
 * @param {string} what
 * @returns {T[]}
 */
function toSequence(value, convert, what) {
  if (!isObject(value) || typeof value[Symbol.iterator] !== 'function') {
    throw new TypeError(`${what} must be iterable`);
  }
  return Array.from(/** @type {Iterable<unknown>} */ (value), (item) => convert(item));
}

/**
 * For arguments whose conversion would accept a missing value.
 * @param {number} given
 * @param {number} needed
 * @param {string} method
 */
function requireArguments(given, needed, method) {
  if (given < needed) throw new TypeError(`${method}: ${given} of ${needed} arguments given`);
}

module.exports = {
  INTERNAL,
  isObject,
  refuseOutsiders,
  requireArguments,
  shapeAsInterface,
  toDictionary,
  toEnum,
  toFlags,
  toLabel,
  toOptionalSize,
  toSequence,
  toSize,
  toUSVString,
};
