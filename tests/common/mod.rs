//! Opens a device under the Khronos layer, and fails the test if the layer says anything. With
//! `VKBUF_TEST_PROFILE` set, the device is a simulated one, whose findings fail the test too. A
//! device that lives too long counts as a hang.

// Each test binary uses a different part.
#![allow(dead_code)]

mod engine_buffer;
#[path = "../sim/mod.rs"]
pub(crate) mod sim;

use std::io::Write;
use std::ops::Deref;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use vkbuf::ash::{self, vk};
use vkbuf::*;

#[allow(unused_imports, reason = "each test binary uses a different part")]
pub(crate) use engine_buffer::EngineBuffer;
use sim::{Profile, Sim};

pub(crate) const RW: BufferUsages = BufferUsages::COPY_SRC.union(BufferUsages::COPY_DST);
pub(crate) const READBACK: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);
pub(crate) const UPLOAD: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);

pub(crate) struct Gpu {
    pub(crate) device: Device,
    pub(crate) queue: Queue,
    /// Dropped last, when it checks for findings and leaks.
    pub(crate) sim: Option<Sim>,
    _watchdog: Watchdog,
}

impl Gpu {
    pub(crate) fn new() -> Self {
        Self::with(DeviceOptions::new())
    }

    /// Every write is staged, and the counts do not depend on timing.
    pub(crate) fn staged() -> Self {
        Self::with(DeviceOptions::new().direct_writes(false).deterministic(true))
    }

    pub(crate) fn with(options: DeviceOptions) -> Self {
        Self::on(Profile::from_env(), options)
    }

    /// The machine's own device, whatever the profile.
    pub(crate) fn plain(options: DeviceOptions) -> Self {
        Self::on(None, options)
    }

    pub(crate) fn on(profile: Option<Profile>, options: DeviceOptions) -> Self {
        let sim = profile.map(Sim::new);
        let device = match &sim {
            Some(sim) => sim.open(options),
            None => Device::new(options.vulkan_validation(true)),
        };
        Self::adopt(device.unwrap_or_else(|error| panic!("{error}")), sim)
    }

    /// The machine's own device without the layer, for work that the layer would make too slow.
    pub(crate) fn unchecked(options: DeviceOptions) -> Self {
        Self::adopt(Device::new(options).unwrap_or_else(|error| panic!("{error}")), None)
    }

    pub(crate) fn simulated(profile: Profile, options: DeviceOptions) -> (Self, Sim) {
        let gpu = Self::on(Some(profile), options);
        let sim = gpu.sim.clone().unwrap();
        (gpu, sim)
    }

    pub(crate) fn adopt(device: Device, sim: Option<Sim>) -> Self {
        Self { queue: device.queue(), device, sim, _watchdog: Watchdog::start() }
    }

    /// Whether vkbuf's queue can run the scatter shader.
    pub(crate) fn has_compute(&self) -> bool {
        let raw = self.raw();
        // SAFETY: the handles are alive.
        let families = unsafe {
            functions(&raw).0.get_physical_device_queue_family_properties(raw.physical_device)
        };
        families[raw.queue_family as usize].queue_flags.contains(vk::QueueFlags::COMPUTE)
    }

    /// Whether a short write becomes `vkCmdUpdateBuffer` on this driver, and not a copy region.
    pub(crate) fn uses_updates(&self) -> bool {
        use vk::DriverId as Id;
        let (raw, mut driver) = (self.raw(), vk::PhysicalDeviceDriverProperties::default());
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
        // SAFETY: the handles are alive, and a driver skips a structure that it does not know.
        unsafe {
            functions(&raw).0.get_physical_device_properties2(raw.physical_device, &mut chain)
        };
        ![Id::INTEL_OPEN_SOURCE_MESA, Id::MESA_TURNIP, Id::MESA_V3DV].contains(&driver.driver_id)
    }

    pub(crate) fn try_buffer(
        &self,
        size: u64,
        usage: BufferUsages,
        mapped_at_creation: bool,
    ) -> Result<Buffer> {
        self.create_buffer(&BufferDescriptor {
            label: Some("test"),
            size,
            usage,
            mapped_at_creation,
        })
    }

    pub(crate) fn buffer(&self, size: u64, usage: BufferUsages) -> Buffer {
        self.try_buffer(size, usage, false).unwrap()
    }

    /// A buffer that holds `data`, with the queue idle.
    pub(crate) fn filled(&self, usage: BufferUsages, data: &[u8]) -> Buffer {
        let buffer = self.create_buffer_init(Some("test"), usage, data).unwrap();
        self.finish();
        buffer
    }

    /// All of a buffer that has COPY_SRC or MAP_READ.
    pub(crate) fn read(&self, buffer: &Buffer) -> Vec<u8> {
        if buffer.usage().contains(BufferUsages::COPY_SRC) {
            return self.queue.read_buffer(buffer, ..).unwrap().wait().unwrap().to_vec();
        }
        buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
        let bytes = buffer.get_mapped_range(..).unwrap().to_vec();
        buffer.unmap().unwrap();
        bytes
    }

    pub(crate) fn encode(
        &self,
        record: impl FnOnce(&mut CommandEncoder) -> Result<()>,
    ) -> Result<CommandBuffer> {
        let mut encoder = self.create_command_encoder(Some("commands"));
        record(&mut encoder)?;
        encoder.finish()
    }

    /// Records and submits.
    pub(crate) fn run(
        &self,
        record: impl FnOnce(&mut CommandEncoder) -> Result<()>,
    ) -> Result<Submission> {
        self.queue.submit([self.encode(record)?])
    }

    pub(crate) fn finish(&self) {
        self.queue.flush().unwrap().wait().unwrap();
    }

    /// What `work` costs, flushed and finished, starting from an idle queue.
    pub(crate) fn cost(&self, work: impl FnOnce()) -> Stats {
        self.finish();
        let before = self.stats();
        work();
        self.finish();
        self.stats() - before
    }

    /// Holds the queue still: nothing submitted from now on runs until the gate is opened.
    pub(crate) fn hold(&self) -> Gate {
        let gate = Gate::new(&self.device);
        // SAFETY: the gate signals the semaphore when it is dropped, and then outwaits this submit.
        unsafe { self.queue.submit_with([], &SubmitOptions::new().wait(gate.semaphore, 1)) }
            .unwrap();
        gate
    }
}

impl Deref for Gpu {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let destroyed = self.destroy();
        let mut messages = self.take_validation_messages();
        // Layer 1.3.239 can lose track of a semaphore that the host signals while a thread waits.
        messages.retain(|message| !message.starts_with("UNASSIGNED-VkSemaphore-state-timeout"));
        let findings = self.sim.as_ref().map(Sim::take_findings).unwrap_or_default();
        if thread::panicking() {
            // They often explain the panic.
            return println!("{}{findings:#?}", messages.join("\n"));
        }
        destroyed.unwrap();
        assert!(messages.is_empty(), "the layer said:\n{}", messages.join("\n"));
        assert!(findings.is_empty(), "the simulated device found {findings:#?}");
    }
}

/// Ends the process if it is not dropped in time, since a hung thread can't be failed.
pub(crate) struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    pub(crate) fn start() -> Self {
        let patience = Duration::from_secs(setting("VKBUF_TEST_PATIENCE", 300));
        let (alive, dropped) = mpsc::channel();
        let test = thread::current();
        thread::spawn(move || {
            if dropped.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                // `eprintln` would be captured, and lost with the process.
                let _ = writeln!(std::io::stderr(), "{} hangs", test.name().unwrap_or("a test"));
                std::process::abort();
            }
        });
        Self { _alive: alive }
    }
}

/// A whole number from the environment.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; it must be a whole number"))
    })
}

/// A timeline semaphore at 0. Dropping it opens it, so it must go before the device is destroyed.
pub(crate) struct Gate {
    pub(crate) semaphore: vk::Semaphore,
    functions: ash::Device,
    raw: RawDevice,
}

impl Gate {
    pub(crate) fn new(device: &Device) -> Self {
        let raw = device.raw();
        let functions = functions(&raw).1;
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the feature is on.
        let semaphore = unsafe {
            functions.create_semaphore(
                &vk::SemaphoreCreateInfo::default().push_next(&mut timeline),
                None,
            )
        };
        Self { semaphore: semaphore.unwrap(), functions, raw }
    }

    /// Sets the semaphore to 1.
    pub(crate) fn open(&self) {
        // SAFETY: the semaphore is alive, and its value only grows.
        unsafe {
            if self.functions.get_semaphore_counter_value(self.semaphore) == Ok(0) {
                let info = vk::SemaphoreSignalInfo::default().semaphore(self.semaphore).value(1);
                let result = self.functions.signal_semaphore(&info);
                // A second panic would abort, and lose the first one's message.
                assert!(result.is_ok() || thread::panicking(), "{result:?}");
            }
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
        // SAFETY: the lock is held, and an idle queue has finished with the semaphore.
        unsafe {
            let _ = self.raw.lock.with(|| self.functions.queue_wait_idle(self.raw.queue));
            self.functions.destroy_semaphore(self.semaphore, None);
        }
    }
}

pub(crate) fn functions(raw: &RawDevice) -> (ash::Instance, ash::Device) {
    let loader = ash::StaticFn { get_instance_proc_addr: raw.get_instance_proc_addr };
    // SAFETY: the handles belong together.
    unsafe {
        let instance = ash::Instance::load(&loader, raw.instance);
        let device = sim::load_device(&instance, raw.device);
        (instance, device)
    }
}

/// Bytes that are never 0, so that a missing write shows.
pub(crate) fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte |= 1);
    bytes
}

/// Asserts the class of a failure and a part of its message.
#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("the call should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}
