//! One simulation's state under one lock, and how a Vulkan handle leads back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, RwLock};

use ash::prelude::VkResult;
use ash::vk::{self, Handle};

use super::commands::Recordings;
use super::driver::Driver;
use super::memory::Memory;
use super::pause::Turnstile;
use super::queue::Queue;
use super::{Check, Family, Fault, Finding, Profile};

/// Enough findings to see a pattern.
const MAX_FINDINGS: usize = 8;

/// The simulation behind each dispatchable handle.
static OWNERS: RwLock<BTreeMap<u64, Arc<Shared>>> = RwLock::new(BTreeMap::new());

pub(super) struct Shared {
    pub driver: &'static Driver,
    state: Mutex<State>,
    /// Notified whenever a blocked wait may be able to go on.
    pub changed: Condvar,
    /// The threads now inside a call that needs a queue to itself, by family.
    pub queue_users: [AtomicUsize; 2],
}

/// Any Vulkan object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Object(pub vk::ObjectType, pub u64);

impl Object {
    pub fn of<H: Handle>(handle: H) -> Self {
        Self(H::TYPE, handle.as_raw())
    }
}

pub(super) struct State {
    pub driver: &'static Driver,
    pub profile: Profile,
    pub limits: vk::PhysicalDeviceLimits,
    /// Those created and not yet destroyed. What a pool owns is not listed.
    pub objects: BTreeSet<Object>,
    pub names: BTreeMap<Object, String>,
    /// The `EXCLUSIVE` buffers of a device with two families, and the family that first used each.
    pub exclusive: BTreeMap<Object, Option<Family>>,
    pub memory: Memory,
    pub recordings: Recordings,
    pub queue: Queue,
    pub calls: BTreeMap<&'static str, u64>,
    pub fallible_calls: u64,
    /// The fault to inject, and the value of `fallible_calls` at which it starts.
    pub fault: Option<(u64, Fault)>,
    pub failed_call: Option<&'static str>,
    /// The calls to hold still, oldest first.
    pub pauses: Vec<(&'static str, Arc<Turnstile>)>,
    findings: Vec<Finding>,
}

impl Shared {
    pub fn attach(profile: Profile) -> Arc<Self> {
        let driver = Driver::borrow();
        // SAFETY: a driver's handles are never destroyed.
        let mut properties =
            unsafe { (driver.instance).get_physical_device_properties(driver.physical_device) };
        profile.disguise(&mut properties);
        let shared = Arc::new(Self {
            driver,
            state: Mutex::new(State {
                driver,
                profile,
                limits: properties.limits,
                objects: BTreeSet::new(),
                names: BTreeMap::new(),
                exclusive: BTreeMap::new(),
                memory: Memory::new(&profile),
                recordings: Recordings::default(),
                queue: Queue::default(),
                calls: BTreeMap::new(),
                fallible_calls: 0,
                fault: None,
                failed_call: None,
                pauses: Vec::new(),
                findings: Vec::new(),
            }),
            changed: Condvar::new(),
            queue_users: Default::default(),
        });
        shared.adopt(driver.physical_device);
        shared.adopt(driver.device.handle());
        shared.adopt(driver.queue);
        shared.adopt(driver.transfer_queue());
        shared
    }

    pub fn adopt(self: &Arc<Self>, handle: impl Handle) {
        OWNERS.write().unwrap().insert(handle.as_raw(), self.clone());
    }

    pub fn detach(self: &Arc<Self>) {
        OWNERS.write().unwrap().retain(|_, owner| !Arc::ptr_eq(owner, self));
        self.driver.give_back();
    }

    pub fn of(handle: impl Handle) -> Arc<Self> {
        let owner = OWNERS.read().unwrap().get(&handle.as_raw()).cloned();
        owner.expect("no Vulkan call follows the drop of the device's owner")
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// Runs the body of a command that can't fail.
pub(super) fn call<R>(
    handle: impl Handle,
    name: &'static str,
    body: impl FnOnce(&mut State, &'static ash::Device) -> R,
) -> R {
    let shared = Shared::of(handle);
    let mut state = shared.lock();
    state.pauses.retain(|(_, turnstile)| !turnstile.is_released());
    if let Some(index) = state.pauses.iter().position(|&(paused, _)| paused == name) {
        let (_, turnstile) = state.pauses.remove(index);
        drop(state);
        turnstile.enter();
        state = shared.lock();
    }
    *state.calls.entry(name).or_default() += 1;
    let result = body(&mut state, &shared.driver.device);
    if state.queue.waiters > 0 {
        shared.changed.notify_all();
    }
    result
}

/// Runs the body of a command that can fail, unless a fault is due.
pub(super) fn try_call(
    handle: impl Handle,
    name: &'static str,
    body: impl FnOnce(&mut State, &'static ash::Device) -> VkResult<()>,
) -> vk::Result {
    let result = call(handle, name, |state, real| {
        state.inject(name)?;
        body(state, real)
    });
    result.err().unwrap_or(vk::Result::SUCCESS)
}

/// A Vulkan array, whose pointer may be null when it is empty.
pub(super) unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    match count {
        0 => &[],
        _ => std::slice::from_raw_parts(first, count as usize),
    }
}

/// The structure of type `T` in a `pNext` chain, or null.
pub(super) unsafe fn chained<T: vk::TaggedStructure>(next: *const std::ffi::c_void) -> *mut T {
    let mut link = next.cast::<vk::BaseOutStructure<'_>>().cast_mut();
    while !link.is_null() && (*link).s_type != T::STRUCTURE_TYPE {
        link = (*link).p_next;
    }
    link.cast()
}

impl State {
    fn inject(&mut self, name: &'static str) -> VkResult<()> {
        let index = self.fallible_calls;
        self.fallible_calls += 1;
        let result = match self.fault {
            Some((at, Fault::Once(result))) if index == at => Err(result),
            Some((at, Fault::Lasting(result))) if index >= at => Err(result),
            Some((at, Fault::Loss)) if index == at => {
                self.queue.lose();
                Ok(())
            }
            _ => return Ok(()),
        };
        self.failed_call.get_or_insert(name);
        result
    }

    pub fn report(&mut self, check: Check, detail: String) {
        if self.findings.len() < MAX_FINDINGS {
            self.findings.push(Finding { check, detail });
        }
    }

    pub fn check_limit(&mut self, what: &str, value: u64, limit: impl Into<u64>) {
        let limit = limit.into();
        if value > limit {
            self.report(Check::Limit, format!("{what} is {value}, over {limit}"));
        }
    }

    pub fn check_multiple(&mut self, what: &str, value: u64, unit: u64) {
        if !value.is_multiple_of(unit) {
            self.report(Check::Limit, format!("{what} is {value}, not a multiple of {unit}"));
        }
    }

    pub fn report_leaks(&mut self) {
        for object in std::mem::take(&mut self.objects) {
            self.report(Check::Leak, format!("{object:?}"));
        }
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.check_host_writes(&(0..u64::MAX));
        for message in std::mem::take(&mut *self.driver.messages.lock().unwrap()) {
            self.report(Check::Layer, message);
        }
        std::mem::take(&mut self.findings)
    }
}
