// The part of WebGPU that this package implements, under the specification's names.
// globals.d.ts declares the globals that loading it installs.

/**
 * The entry point, as `navigator.gpu` is in a browser.
 * @param flags each `name=value`: `adapter`, `vulkan_validation`, `direct_writes` or `slabs`
 * @throws TypeError for any other flag, or a switch that is neither `0` nor `1`
 */
export function create(flags?: Iterable<string>): GPU;

export interface GPUObjectBase {
  label: string;
}

export interface GPUObjectDescriptorBase {
  label?: string;
}

/** What `features` and `wgslLanguageFeatures` offer. */
export interface ReadonlyNames extends Iterable<string> {
  readonly size: number;
  has(name: string): boolean;
  keys(): IterableIterator<string>;
  values(): IterableIterator<string>;
  entries(): IterableIterator<[string, string]>;
  forEach(callback: (value: string, key: string, set: this) => void, thisArg?: unknown): void;
}

export type GPUSupportedFeatures = ReadonlyNames;
export type WGSLLanguageFeatures = ReadonlyNames;

/** Every limit of WebGPU. Only `maxBufferSize` limits anything here. */
export interface GPUSupportedLimits {
  readonly maxBufferSize: number;
  readonly [name: `max${string}` | `min${string}`]: number;
}

export interface GPURequestAdapterOptions {
  featureLevel?: string;
  powerPreference?: 'low-power' | 'high-performance';
  forceFallbackAdapter?: boolean;
}

export interface GPU {
  readonly wgslLanguageFeatures: WGSLLanguageFeatures;
  /** There is no canvas, but libraries ask this while they open a device. */
  getPreferredCanvasFormat(): 'rgba8unorm' | 'bgra8unorm';
  /** Resolves to null if no adapter fits. */
  requestAdapter(options?: GPURequestAdapterOptions): Promise<GPUAdapter | null>;
}

export interface GPUAdapterInfo {
  readonly vendor: string;
  readonly architecture: string;
  readonly device: string;
  readonly description: string;
  readonly subgroupMinSize: number;
  readonly subgroupMaxSize: number;
  readonly isFallbackAdapter: boolean;
}

export interface GPUDeviceDescriptor extends GPUObjectDescriptorBase {
  requiredFeatures?: Iterable<string>;
  requiredLimits?: Record<string, number | undefined>;
  defaultQueue?: GPUObjectDescriptorBase;
}

export interface GPUAdapter {
  readonly features: GPUSupportedFeatures;
  readonly limits: GPUSupportedLimits;
  readonly info: GPUAdapterInfo;
  /** Succeeds once for each adapter. */
  requestDevice(descriptor?: GPUDeviceDescriptor): Promise<GPUDevice>;
}

export interface GPUBufferDescriptor extends GPUObjectDescriptorBase {
  size: number;
  /** Bits of `GPUBufferUsage`. */
  usage: number;
  mappedAtCreation?: boolean;
}

export type GPUErrorFilter = 'validation' | 'out-of-memory' | 'internal';

export interface GPUDevice extends EventTarget, GPUObjectBase {
  readonly features: GPUSupportedFeatures;
  readonly limits: GPUSupportedLimits;
  readonly adapterInfo: GPUAdapterInfo;
  readonly queue: GPUQueue;
  readonly lost: Promise<GPUDeviceLostInfo>;
  onuncapturederror: ((this: GPUDevice, event: GPUUncapturedErrorEvent) => unknown) | null;
  addEventListener(
    type: 'uncapturederror',
    listener: (this: GPUDevice, event: GPUUncapturedErrorEvent) => unknown,
    options?: Parameters<EventTarget['addEventListener']>[2],
  ): void;
  addEventListener(...args: Parameters<EventTarget['addEventListener']>): void;
  removeEventListener(
    type: 'uncapturederror',
    listener: (this: GPUDevice, event: GPUUncapturedErrorEvent) => unknown,
    options?: Parameters<EventTarget['removeEventListener']>[2],
  ): void;
  removeEventListener(...args: Parameters<EventTarget['removeEventListener']>): void;
  /** @throws RangeError if it is mapped at creation and its size is unaligned or too large */
  createBuffer(descriptor: GPUBufferDescriptor): GPUBuffer;
  createCommandEncoder(descriptor?: GPUObjectDescriptorBase): GPUCommandEncoder;
  pushErrorScope(filter: GPUErrorFilter): undefined;
  popErrorScope(): Promise<GPUError | null>;
  /** Waits for submitted work, detaches every mapped range and frees everything. */
  destroy(): undefined;
}

export interface GPUBuffer extends GPUObjectBase {
  readonly size: number;
  readonly usage: number;
  readonly mapState: 'unmapped' | 'pending' | 'mapped';
  /** @param mode one of `GPUMapMode` */
  mapAsync(mode: number, offset?: number, size?: number): Promise<undefined>;
  /** The result is detached by `unmap` and by either `destroy`. */
  getMappedRange(offset?: number, size?: number): ArrayBuffer;
  unmap(): undefined;
  destroy(): undefined;
}

export interface GPUQueue extends GPUObjectBase {
  submit(commandBuffers: Iterable<GPUCommandBuffer>): undefined;
  /** `dataOffset` and `size` count the elements of a typed array, and otherwise bytes. */
  writeBuffer(
    buffer: GPUBuffer,
    bufferOffset: number,
    data: ArrayBufferLike | ArrayBufferView,
    dataOffset?: number,
    size?: number,
  ): undefined;
  onSubmittedWorkDone(): Promise<undefined>;
}

export interface GPUCommandEncoder extends GPUObjectBase {
  clearBuffer(buffer: GPUBuffer, offset?: number, size?: number): undefined;
  copyBufferToBuffer(source: GPUBuffer, destination: GPUBuffer, size?: number): undefined;
  copyBufferToBuffer(
    source: GPUBuffer,
    sourceOffset: number,
    destination: GPUBuffer,
    destinationOffset: number,
    size?: number,
  ): undefined;
  pushDebugGroup(groupLabel: string): undefined;
  popDebugGroup(): undefined;
  insertDebugMarker(markerLabel: string): undefined;
  finish(descriptor?: GPUObjectDescriptorBase): GPUCommandBuffer;
}

export interface GPUCommandBuffer extends GPUObjectBase {
  /** Keeps other labelled objects out of `submit`. */
  readonly [Symbol.toStringTag]: 'GPUCommandBuffer';
}

export interface GPUError {
  readonly message: string;
}

export interface GPUUncapturedErrorEvent extends Event {
  readonly error: GPUError;
}

export interface GPUDeviceLostInfo {
  readonly reason: 'unknown' | 'destroyed';
  readonly message: string;
}
