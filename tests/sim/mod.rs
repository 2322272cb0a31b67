//! A simulated Vulkan device: real lavapipe behind function pointers that pose as other hardware.
//!
//! It reports a [`Profile`]'s memory and limits, runs submits as late as it may, fails calls on
//! request, and records a [`Finding`] for each misuse that the Khronos layer can't see.

#![allow(dead_code, unreachable_pub, reason = "each test binary uses a part")]
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each unsafe function stands in for a Vulkan command or serves one, and is sound \
              because its caller keeps that command's contract"
)]

mod commands;
mod driver;
mod entry;
mod hazards;
mod memory;
mod objects;
mod order;
mod pause;
mod profile;
mod queue;
mod state;
mod submits;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use ash::vk;
use vkbuf::{Device, DeviceOptions, RawDevice, RawFeatures};

pub use pause::Pause;
pub use profile::Profile;
use state::Shared;

/// A device's functions. One that it has only from a `KHR` extension goes by its core name.
///
/// # Safety
///
/// The handles belong together.
pub unsafe fn load_device(instance: &ash::Instance, device: vk::Device) -> ash::Device {
    let find = |name: &CStr| instance.get_device_proc_addr(device, name.as_ptr());
    let address = |name: &CStr| {
        let older = || find(&CString::new([name.to_bytes(), b"KHR"].concat()).unwrap());
        find(name).or_else(older).map_or(std::ptr::null(), |found| found as _)
    };
    ash::Device::load_with(address, device)
}

/// A queue family, as its index. Each has one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    #[default]
    Main = 0,
    /// It exists with [`Profile::transfer_queue`].
    Transfer = 1,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::Main, Self::Transfer];
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The host asked for device writes that no barrier made visible to it.
    HostRead,
    /// The host changed bytes that an unfinished submit uses.
    HostWrite,
    /// The host changed bytes that the device wrote, with no barrier to `HOST_WRITE` since.
    HostOverwrite,
    /// One copy or scatter writes a byte twice, or both reads and writes it.
    Overlap,
    /// Two commands conflict with no barrier between them or, on two queues, no wait.
    Hazard,
    /// A command buffer or an `EXCLUSIVE` buffer was used on a family that is not its own.
    Family,
    /// An object was destroyed, reset or changed while work needs it.
    InUse,
    /// A call broke one of the profile's limits.
    Limit,
    /// Two threads were in one queue at once.
    QueueRace,
    /// An object was never destroyed.
    Leak,
    /// The Khronos layer spoke.
    Layer,
}

#[derive(Debug)]
pub struct Finding {
    pub check: Check,
    pub detail: String,
}

/// A failure to inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// One call fails with this result.
    Once(vk::Result),
    /// Every call fails with this result until [`Sim::heal`].
    Lasting(vk::Result),
    /// The device is lost. One call says so, and waits succeed from then on, as Vulkan allows.
    Loss,
}

/// A handle to one simulated device. Dropping the last one fails the test if there are findings
/// that nobody took, or objects that nobody destroyed.
#[derive(Clone)]
pub struct Sim(Arc<Attachment>);

struct Attachment(Arc<Shared>);

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.report_leaks();
        let findings = state.take_findings();
        drop(state);
        self.0.detach();
        if !std::thread::panicking() {
            assert!(findings.is_empty(), "the simulated device found {findings:#?}");
        }
    }
}

/// Keeps queues from running any work while it lives.
#[must_use]
pub struct Stall(Sim, Vec<Family>);

impl Drop for Stall {
    fn drop(&mut self) {
        let mut state = self.0.shared().lock();
        self.1.iter().for_each(|&family| state.queue.stalls[family as usize] -= 1);
        self.0.shared().changed.notify_all();
    }
}

impl Sim {
    pub fn new(profile: Profile) -> Self {
        Self(Arc::new(Attachment(Shared::attach(profile))))
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }

    /// The simulated device for bare ash, as an engine would hold it.
    pub fn ash(&self) -> (ash::Instance, vk::PhysicalDevice, ash::Device, vk::Queue) {
        let driver = self.shared().driver;
        let entry = ash::StaticFn { get_instance_proc_addr: entry::get_instance_proc_addr };
        // SAFETY: a driver's handles are never destroyed.
        unsafe {
            let instance = ash::Instance::load(&entry, driver.instance.handle());
            let device = load_device(&instance, driver.device.handle());
            (instance, driver.physical_device, device, driver.queue)
        }
    }

    /// The queue of [`Family::Transfer`], if the profile has one.
    pub fn transfer_queue(&self) -> Option<vk::Queue> {
        self.shared().lock().profile.transfer_queue.then(|| self.shared().driver.transfer_queue())
    }

    /// The simulated device for vkbuf, which keeps it alive.
    pub fn raw(&self) -> RawDevice {
        let driver = self.shared().driver;
        let raw = RawDevice::new(
            entry::get_instance_proc_addr,
            driver.instance.handle(),
            driver.physical_device,
            driver.device.handle(),
            vk::API_VERSION_1_2,
            driver.queue,
            0,
        )
        .features(RawFeatures::all())
        .owner(self.clone());
        match self.transfer_queue() {
            Some(queue) => raw.transfer_queue(queue, Family::Transfer as u32, Default::default()),
            None => raw,
        }
    }

    pub fn open(&self, options: DeviceOptions) -> vkbuf::Result<Device> {
        // SAFETY: `raw` describes the driver truly, and its owner keeps the simulation attached.
        unsafe { Device::from_raw(self.raw(), options) }
    }

    /// Injects `fault` at the fallible call that comes after `skip` more have passed.
    pub fn inject(&self, skip: u64, fault: Fault) {
        let mut state = self.shared().lock();
        state.fault = Some((state.fallible_calls + skip, fault));
    }

    /// Withdraws the injected fault. A lost device stays lost.
    pub fn heal(&self) {
        self.shared().lock().fault = None;
    }

    /// Runs the engine's own calls, which neither fail nor count towards an injected fault.
    pub fn without_faults<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut state = self.shared().lock();
        let (fault, calls) = (state.fault.take(), state.fallible_calls);
        drop(state);
        let result = work();
        let mut state = self.shared().lock();
        (state.fault, state.fallible_calls) = (fault, calls);
        result
    }

    /// Makes `vkMapMemory` succeed with the address -1, as lavapipe 26 does when `mmap` has failed.
    pub fn exhaust_addresses(&self, exhausted: bool) {
        self.shared().lock().memory.out_of_addresses = exhausted;
    }

    /// The first call that was made to fail.
    pub fn failed_call(&self) -> Option<&'static str> {
        self.shared().lock().failed_call
    }

    /// Loses the device, and the work that it has not run. Waits succeed all the same, as Vulkan allows.
    pub fn lose_silently(&self) {
        self.shared().lock().queue.lose_silently();
    }

    pub fn is_lost(&self) -> bool {
        self.shared().lock().queue.lost
    }

    pub fn fallible_calls(&self) -> u64 {
        self.shared().lock().fallible_calls
    }

    /// How often each Vulkan command has been called.
    pub fn calls(&self) -> BTreeMap<&'static str, u64> {
        self.shared().lock().calls.clone()
    }

    pub fn calls_to(&self, name: &str) -> u64 {
        self.calls().get(name).copied().unwrap_or(0)
    }

    /// The bytes now allocated from each heap.
    pub fn heap_usage(&self) -> Vec<u64> {
        self.shared().lock().memory.heap_usage.clone()
    }

    /// The flags of every live allocation.
    pub fn memory_in_use(&self) -> Vec<vk::MemoryPropertyFlags> {
        self.shared().lock().memory.flags().collect()
    }

    pub fn live_objects(&self) -> usize {
        self.shared().lock().objects.len()
    }

    pub fn name_of(&self, handle: impl vk::Handle) -> Option<String> {
        self.shared().lock().names.get(&state::Object::of(handle)).cloned()
    }

    /// The types of the live objects that a debugger would show no name for.
    pub fn unnamed_objects(&self) -> Vec<vk::ObjectType> {
        let state = self.shared().lock();
        state.objects.iter().filter(|it| !state.names.contains_key(it)).map(|it| it.0).collect()
    }

    pub fn unlabelled_commands(&self) -> usize {
        self.shared().lock().recordings.unlabelled
    }

    /// The debug groups that are open in a command buffer.
    pub fn groups(&self, commands: vk::CommandBuffer) -> Vec<String> {
        self.shared().lock().recordings.buffers[&commands].groups.clone()
    }

    /// Every stage that a barrier has named so far.
    pub fn barrier_stages(&self) -> vk::PipelineStageFlags {
        self.shared().lock().recordings.barrier_stages
    }

    /// Stalls every queue.
    pub fn stall(&self) -> Stall {
        self.stall_all(Family::BOTH.to_vec())
    }

    pub fn stall_queue(&self, family: Family) -> Stall {
        self.stall_all(vec![family])
    }

    fn stall_all(&self, families: Vec<Family>) -> Stall {
        let mut state = self.shared().lock();
        families.iter().for_each(|&family| state.queue.stalls[family as usize] += 1);
        Stall(self.clone(), families)
    }

    /// Holds the next call of the Vulkan command `name` still, before it takes effect. Other threads'
    /// calls go on, those of the same command included.
    pub fn pause(&self, name: &'static str) -> Pause {
        let text = CString::new(name).unwrap();
        // SAFETY: the name is a C string.
        assert!(unsafe { entry::stand_in(text.as_ptr()) }.is_some(), "{name} is not simulated");
        let pause = Pause(Arc::default());
        self.shared().lock().pauses.push((name, pause.0.clone()));
        pause
    }

    /// How many submits a queue has accepted and not run.
    pub fn in_flight(&self, family: Family) -> usize {
        self.shared().lock().queue.held.iter().filter(|submit| submit.family == family).count()
    }

    /// How many threads are blocked in a Vulkan wait.
    pub fn waiters(&self) -> usize {
        self.shared().lock().queue.waiters
    }

    /// Runs all the submitted work that can run.
    pub fn catch_up(&self) {
        let mut state = self.shared().lock();
        while state.run_next() {}
    }

    pub fn take_findings(&self) -> Vec<Finding> {
        self.shared().lock().take_findings()
    }
}
