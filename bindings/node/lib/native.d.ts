// What the addon (../src) exports. It trusts its arguments to have been converted.

/** An exception or a GPU error, by the name of its JavaScript class. */
export interface Failure {
  name: string;
  message: string;
}

export interface AdapterInfo {
  vendor: string;
  architecture: string;
  device: string;
  description: string;
  subgroupMinSize: number;
  subgroupMaxSize: number;
  isFallbackAdapter: boolean;
}

export interface Entry {
  name: string;
  value: number;
}

export interface Loss {
  reason: 'unknown' | 'destroyed';
  message: string;
}

export interface Events {
  errors: Failure[];
  loss?: Loss;
}

export function bufferUsages(): Entry[];
export function mapModes(): Entry[];
export function defaultLimits(): Entry[];
/** A copy, where the runtime forbids external `ArrayBuffer`s. */
export function alias(store: ArrayBuffer, pin: object): ArrayBuffer;
/** False if it was detached already. */
export function detach(range: ArrayBuffer): boolean;

export class Gpu {
  constructor(flags: string[]);
  requestAdapter(featureLevel: string, fallback: boolean): Adapter | null;
}

export interface Adapter {
  info(): AdapterInfo;
  features(): string[];
  limits(): Entry[];
  requestDevice(features: string[], limits: Entry[]): Device;
}

export interface Device {
  features(): string[];
  limits(): Entry[];
  createBuffer(label: string, size: number, usage: number, mappedAtCreation: boolean): Buffer;
  createCommandEncoder(label: string): CommandEncoder;
  pushErrorScope(filter: string): void;
  popErrorScope(): Failure | null;
  writeBuffer(
    buffer: Buffer,
    offset: number,
    bytes: Uint8Array,
    elementSize: number,
    dataOffset: number,
    size: number | undefined,
  ): void;
  submit(commandBuffers: CommandBuffer[]): void;
  onSubmittedWorkDone(): Task;
  takeEvents(): Events | null;
  destroy(): void;
}

export interface Buffer {
  setLabel(label: string): void;
  mapState(): 'unmapped' | 'pending' | 'mapped';
  mapAsync(mode: number, offset: number, size: number | undefined): Task;
  getMappedRange(offset: number, size: number | undefined): MappedRange;
  unmap(): void;
  destroy(): void;
}

export interface MappedRange {
  size(): number;
  keepsChanges(): boolean;
  read(into: ArrayBuffer): void;
  write(bytes: ArrayBuffer): void;
}

export interface CommandEncoder {
  setLabel(label: string): void;
  clearBuffer(buffer: Buffer, offset: number, size: number | undefined): void;
  copyBufferToBuffer(
    source: Buffer,
    sourceOffset: number,
    destination: Buffer,
    destinationOffset: number,
    size: number | undefined,
  ): void;
  pushDebugGroup(label: string): void;
  popDebugGroup(): void;
  insertDebugMarker(label: string): void;
  finish(): CommandBuffer;
}

export interface CommandBuffer {
  setLabel(label: string): void;
}

export interface Task {
  /** True when done; throws if it failed. Otherwise keeps Node alive until it calls `wake`. */
  poll(wake: () => void): boolean;
}
