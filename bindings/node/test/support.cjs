// What the tests share: devices that must end without an error, and scripts run in a new process.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync, spawnSync } = require('node:child_process');
const { mkdtempSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { after, test } = require('node:test');
const { create } = require('../index.cjs');

const ENTRY = require.resolve('../index.cjs');

async function newDevice(descriptor) {
  const adapter = await create().requestAdapter();
  assert.ok(adapter, 'the tests need a Vulkan driver');
  return adapter.requestDevice(descriptor);
}

/** A test with a device of its own. It fails on any validation error that it does not capture. */
function deviceTest(name, body) {
  test(name, async (t) => {
    const device = await newDevice();
    t.after(() => device.destroy());
    const error = await errorOf(device, () => body(device, t));
    assert.equal(error?.message, undefined);
  });
}

async function errorOf(device, body, filter = 'validation') {
  device.pushErrorScope(filter);
  await body();
  return device.popErrorScope();
}

async function assertInvalid(device, pattern, body) {
  const error = await errorOf(device, body);
  assert.ok(error instanceof GPUValidationError, `expected a validation error like ${pattern}`);
  assert.match(error.message, pattern);
}

function readable(device, size = 16) {
  return device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
}

function writable(device, size = 16) {
  return device.createBuffer({ size, usage: GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC });
}

/** A buffer that holds `bytes`, and can be copied from and to. */
function filled(device, bytes) {
  const usage = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: bytes.length, usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(bytes);
  buffer.unmap();
  return buffer;
}

function run(device, record) {
  const encoder = device.createCommandEncoder();
  record(encoder);
  device.queue.submit([encoder.finish()]);
}

/** The contents of a buffer that has MAP_READ or COPY_SRC, as an array of `Type`'s elements. */
async function contents(device, buffer, Type = Uint8Array) {
  const target = buffer.usage & GPUBufferUsage.MAP_READ ? buffer : readable(device, buffer.size);
  if (target !== buffer) run(device, (encoder) => encoder.copyBufferToBuffer(buffer, target));
  await target.mapAsync(GPUMapMode.READ);
  const elements = [...new Type(target.getMappedRange())];
  target.unmap();
  return elements;
}

/** Node's `byteLength` is 0 for an empty buffer too; only a detached one refuses a view. */
function isDetached(range) {
  try {
    new Uint8Array(range);
    return false;
  } catch {
    return true;
  }
}

/** The source of a program that calls `main` with a device. Of outer names, it can use `create`. */
function program(main) {
  return `const { create } = require(${JSON.stringify(ENTRY)});
    navigator.gpu.requestAdapter().then((adapter) => adapter.requestDevice()).then(${main});`;
}

/** Runs `program(main)` in a new process, which must exit by itself with status 0. */
function inProcess(main, variables = {}) {
  const options = { encoding: 'utf8', timeout: 60_000, env: { ...process.env, ...variables } };
  const args = ['--expose-gc', '-e', program(main)];
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, args, options);
  assert.equal(status ?? signal, 0, stderr);
  return { stdout: stdout.trim(), stderr };
}

/** Compiles a Rust file of this folder into a library that lasts as long as the tests. */
function compile(source, name) {
  const folder = mkdtempSync(join(tmpdir(), 'vkbuf-'));
  after(() => rmSync(folder, { recursive: true }));
  const [input, library] = [join(__dirname, source), join(folder, name)];
  execFileSync('rustc', ['--edition=2024', '--crate-type=cdylib', input, '-o', library]);
  return library;
}

module.exports = {
  assertInvalid,
  compile,
  contents,
  deviceTest,
  errorOf,
  filled,
  inProcess,
  isDetached,
  newDevice,
  program,
  readable,
  run,
  writable,
};
