// Compiled and never run: the declarations accept ordinary code, refuse mistakes, and name no
// member that the classes lack.

import type * as declared from '../index.cjs';
import { create } from '../index.cjs';
import type * as adapters from '../lib/adapter.cjs';
import type * as buffers from '../lib/buffer.cjs';
import type * as devices from '../lib/device.cjs';
import type * as encoders from '../lib/encoder.cjs';
import type * as queues from '../lib/queue.cjs';

type Differing<A, B> = Exclude<keyof A, keyof B> | Exclude<keyof B, keyof A>;
type None<T extends never> = T;

export type SameMembers = None<
  | Differing<declared.GPU, adapters.GPU>
  | Differing<declared.GPUAdapter, adapters.GPUAdapter>
  | Differing<declared.GPUBuffer, buffers.GPUBuffer>
  | Differing<declared.GPUCommandEncoder, encoders.GPUCommandEncoder>
  | Differing<declared.GPUDevice, devices.GPUDevice>
  | Differing<declared.GPUQueue, queues.GPUQueue>
>;

export async function readBack(): Promise<Float32Array | undefined> {
  const adapter = (await navigator.gpu.requestAdapter()) ?? (await create().requestAdapter());
  if (adapter === null) return undefined;
  const { maxBufferSize } = adapter.limits;
  const device: GPUDevice = await adapter.requestDevice({ requiredLimits: { maxBufferSize } });
  device.addEventListener('uncapturederror', (event) => console.log(event.error.message));

  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: 16, usage });
  device.queue.writeBuffer(buffer, 0, new Float32Array(8), 2, 4);
  const encoder = device.createCommandEncoder();
  encoder.clearBuffer(buffer, 8);
  device.queue.submit([encoder.finish()]);

  // @ts-expect-error an encoder must be finished first
  device.queue.submit([encoder]);
  // @ts-expect-error a plain array is not data
  device.queue.writeBuffer(buffer, 0, [1, 2]);
  // @ts-expect-error the size is read-only
  buffer.size = 4;
  // @ts-expect-error only a device makes buffers
  new GPUBuffer();

  await buffer.mapAsync(GPUMapMode.READ);
  return new Float32Array(buffer.getMappedRange());
}
