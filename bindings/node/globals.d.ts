// The globals that loading the package installs. They stand apart from index.d.cts because a
// program that already has WebGPU's declarations must not get a second set.

import type * as webgpu from './index.cjs';

/** A class that `instanceof` accepts and `new` does not. */
type Interface<T> = abstract new () => T;

declare global {
  type GPU = webgpu.GPU;
  type GPUAdapter = webgpu.GPUAdapter;
  type GPUAdapterInfo = webgpu.GPUAdapterInfo;
  type GPUBuffer = webgpu.GPUBuffer;
  type GPUCommandBuffer = webgpu.GPUCommandBuffer;
  type GPUCommandEncoder = webgpu.GPUCommandEncoder;
  type GPUDevice = webgpu.GPUDevice;
  type GPUDeviceLostInfo = webgpu.GPUDeviceLostInfo;
  type GPUError = webgpu.GPUError;
  type GPUQueue = webgpu.GPUQueue;
  type GPUSupportedFeatures = webgpu.GPUSupportedFeatures;
  type GPUSupportedLimits = webgpu.GPUSupportedLimits;
  type WGSLLanguageFeatures = webgpu.WGSLLanguageFeatures;
  type GPUUncapturedErrorEvent = webgpu.GPUUncapturedErrorEvent;
  type GPUBufferDescriptor = webgpu.GPUBufferDescriptor;
  type GPUDeviceDescriptor = webgpu.GPUDeviceDescriptor;

  var GPU: Interface<GPU>;
  var GPUAdapter: Interface<GPUAdapter>;
  var GPUAdapterInfo: Interface<GPUAdapterInfo>;
  var GPUBuffer: Interface<GPUBuffer>;
  var GPUCommandBuffer: Interface<GPUCommandBuffer>;
  var GPUCommandEncoder: Interface<GPUCommandEncoder>;
  var GPUDevice: Interface<GPUDevice>;
  var GPUDeviceLostInfo: Interface<GPUDeviceLostInfo>;
  var GPUError: Interface<GPUError>;
  var GPUQueue: Interface<GPUQueue>;
  var GPUSupportedFeatures: Interface<GPUSupportedFeatures>;
  var GPUSupportedLimits: Interface<GPUSupportedLimits>;
  var WGSLLanguageFeatures: Interface<WGSLLanguageFeatures>;
  var GPUValidationError: new (message: string) => GPUError;
  var GPUOutOfMemoryError: new (message: string) => GPUError;
  var GPUInternalError: new (message: string) => GPUError;
  var GPUUncapturedErrorEvent: new (
    type: string,
    init: { error: GPUError },
  ) => GPUUncapturedErrorEvent;

  var GPUBufferUsage: {
    readonly MAP_READ: 0x1;
    readonly MAP_WRITE: 0x2;
    readonly COPY_SRC: 0x4;
    readonly COPY_DST: 0x8;
    readonly INDEX: 0x10;
    readonly VERTEX: 0x20;
    readonly UNIFORM: 0x40;
    readonly STORAGE: 0x80;
    readonly INDIRECT: 0x100;
    readonly QUERY_RESOLVE: 0x200;
  };
  var GPUMapMode: { readonly READ: 0x1; readonly WRITE: 0x2 };

  interface Navigator {
    readonly gpu: GPU;
  }
  var navigator: Navigator;
}
