//! The command buffers, descriptor pools and events of one queue. Each is lent out, comes back when its list
//! is dropped, and is lent again once its submit has finished.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ash::vk;
use smallvec::SmallVec;

use super::scatter::Descriptors;
use super::{Gpu, Live, failed};
use crate::error::Outcome;
use crate::plan::{Serial, SerialQueue};
use crate::util::QuickLock;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Object {
    List(vk::CommandPool, vk::CommandBuffer),
    Descriptors(Descriptors),
    Event(vk::Event),
}

pub(crate) struct CommandPools {
    family: u32,
    state: QuickLock<State>,
}

#[derive(Default)]
struct State {
    /// Teardown destroys all of these, wherever they are.
    all: HashSet<Object>,
    busy: SerialQueue<Object>,
    lists: Vec<(vk::CommandPool, vk::CommandBuffer)>,
    descriptors: Vec<Descriptors>,
    events: Vec<vk::Event>,
    reached: Serial,
}

impl State {
    fn take_back(&mut self, object: Object, last_use: Serial) {
        match object {
            _ if last_use > self.reached => self.busy.push(last_use, object),
            Object::List(pool, list) => self.lists.push((pool, list)),
            Object::Descriptors(pool) => self.descriptors.push(pool),
            Object::Event(event) => self.events.push(event),
        }
    }
}

impl CommandPools {
    pub(crate) fn new(family: u32) -> Arc<Self> {
        Arc::new(Self { family, state: QuickLock::default() })
    }

    /// An idle object of one kind, or else a new one.
    fn take<T: Copy>(
        &self,
        idle: fn(&mut State) -> &mut Vec<T>,
        object: fn(T) -> Object,
        create: impl FnOnce() -> Outcome<T>,
    ) -> Outcome<T> {
        let idle = idle(&mut self.state.lock()).pop();
        idle.map_or_else(
            || create().inspect(|&new| _ = self.state.lock().all.insert(object(new))),
            Ok,
        )
    }

    /// A command buffer that has begun, inside the debug groups `groups`.
    pub(crate) fn begin(
        self: &Arc<Self>,
        groups: &[Arc<str>],
        live: Live<'_>,
    ) -> Outcome<CommandList> {
        let (gpu, device) = (live.gpu(), &live.gpu().device);
        // SAFETY: the family is the queue's, and nothing else has the new pool.
        let create = || unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
            let pool =
                device.create_command_pool(&info, None).map_err(failed("vkCreateCommandPool"))?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let handles = device
                .allocate_command_buffers(&info)
                .inspect_err(|_| device.destroy_command_pool(pool, None));
            let handle = handles.map_err(failed("vkAllocateCommandBuffers"))?[0];
            Ok((gpu.name(pool, "vkbuf commands"), gpu.name(handle, "vkbuf commands")))
        };
        let (pool, handle) =
            self.take(|it| &mut it.lists, |it| Object::List(it.0, it.1), create)?;
        let objects = SmallVec::from_slice(&[Object::List(pool, handle)]);
        let list =
            CommandList { handle, objects, last_use: Serial::default(), home: Arc::clone(self) };
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the pool was idle, so no pending submit and no other thread has it.
        unsafe {
            device
                .reset_command_pool(pool, Default::default())
                .map_err(failed("vkResetCommandPool"))?;
            device.begin_command_buffer(handle, &info).map_err(failed("vkBeginCommandBuffer"))?;
            gpu.begin_groups(handle, groups);
        }
        Ok(list)
    }

    /// The GPU has finished `reached`.
    pub(crate) fn reclaim(&self, reached: Serial) {
        let mut state = self.state.lock();
        state.reached = state.reached.max(reached);
        while let Some(object) = state.busy.pop(reached) {
            state.take_back(object, reached);
        }
    }

    /// Destroys what is idle.
    pub(crate) fn trim(&self, live: Live<'_>) {
        let mut state = self.state.lock();
        let State { all, lists, descriptors, events, .. } = &mut *state;
        let idle = (lists.drain(..).map(|(pool, list)| Object::List(pool, list)))
            .chain(descriptors.drain(..).map(Object::Descriptors))
            .chain(events.drain(..).map(Object::Event));
        let idle = Vec::from_iter(idle.filter(|object| all.remove(object)));
        drop(state);
        // SAFETY: the device is alive, and the GPU has finished with idle objects.
        idle.into_iter().for_each(|object| unsafe { object.destroy(live.gpu()) });
    }

    /// # Safety
    ///
    /// The `VkDevice` is alive if there is anything to destroy, and nothing uses the objects.
    pub(crate) unsafe fn destroy(&self, gpu: &Gpu) {
        let all = std::mem::take(&mut self.state.lock().all);
        // SAFETY: by the contract above.
        all.into_iter().for_each(|object| unsafe { object.destroy(gpu) });
    }
}

impl Object {
    /// # Safety
    ///
    /// The device is alive, and nothing uses the object.
    unsafe fn destroy(self, gpu: &Gpu) {
        // SAFETY: by the contract above.
        unsafe {
            match self {
                Self::List(pool, _) => gpu.device.destroy_command_pool(pool, None),
                Self::Descriptors((pool, _)) => gpu.device.destroy_descriptor_pool(pool, None),
                Self::Event(event) => gpu.device.destroy_event(event, None),
            }
        }
    }
}

/// A primary command buffer with a pool to itself, so that any thread can record into it.
pub(crate) struct CommandList {
    handle: vk::CommandBuffer,
    /// Itself, and what its commands use.
    objects: SmallVec<[Object; 3]>,
    last_use: Serial,
    home: Arc<CommandPools>,
}

impl CommandList {
    pub(crate) fn handle(&self) -> vk::CommandBuffer {
        self.handle
    }

    /// Idle sets, which are this list's for as long as its commands live.
    pub(super) fn add_descriptors(
        &mut self,
        create: impl FnOnce() -> Outcome<Descriptors>,
    ) -> Outcome<Descriptors> {
        let descriptors = self.home.take(|it| &mut it.descriptors, Object::Descriptors, create)?;
        self.objects.push(Object::Descriptors(descriptors));
        Ok(descriptors)
    }

    /// # Safety
    ///
    /// The list is recording, on a queue that [`Gpu::gives_receipts`].
    pub(super) unsafe fn add_receipt(&mut self, live: Live<'_>) -> Outcome<Receipt> {
        let (gpu, device) = (live.gpu(), &live.gpu().device);
        // SAFETY: by the contract above. The event was idle, so no pending submit sets it.
        unsafe {
            let create = || {
                let event = device.create_event(&Default::default(), None);
                Ok(gpu.name(event.map_err(failed("vkCreateEvent"))?, "vkbuf receipt"))
            };
            let event = self.home.take(|it| &mut it.events, Object::Event, create)?;
            self.objects.push(Object::Event(event));
            device.reset_event(event).map_err(failed("vkResetEvent"))?;
            device.cmd_set_event(self.handle, event, vk::PipelineStageFlags::ALL_COMMANDS);
            Ok(Receipt(event))
        }
    }

    /// # Safety
    ///
    /// The list is recording, with exactly `open_groups` debug groups open.
    pub(crate) unsafe fn end(&self, open_groups: usize, live: Live<'_>) -> Outcome {
        // SAFETY: by the contract above.
        unsafe {
            live.gpu().end_groups(self.handle, open_groups);
            live.gpu().device.end_command_buffer(self.handle).map_err(failed("vkEndCommandBuffer"))
        }
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.last_use = serial;
    }
}

impl Drop for CommandList {
    fn drop(&mut self) {
        let mut state = self.home.state.lock();
        self.objects.iter().for_each(|&object| state.take_back(object, self.last_use));
    }
}

/// Proof that a submit has run. On a lost device a wait may succeed although nothing has, and the host would
/// then take stale bytes for a result. It is an event, which unlike a write to memory needs no barrier.
#[derive(Clone, Copy)]
pub(crate) struct Receipt(vk::Event);

impl Receipt {
    /// Fails as a lost device if the submit has not run.
    ///
    /// # Safety
    ///
    /// The driver has said that the submit has finished, and its objects have not been reclaimed.
    pub(crate) unsafe fn check(self, live: Live<'_>) -> Outcome {
        // Vulkan does not quite promise that the event shows as soon as the semaphore does.
        for _ in 0..100 {
            // SAFETY: by the contract above.
            match unsafe { live.gpu().device.get_event_status(self.0) } {
                Ok(false) => thread::sleep(Duration::from_millis(1)),
                result => return result.map(drop).map_err(failed("vkGetEventStatus")),
            }
        }
        Err(failed("vkGetEventStatus")(vk::Result::ERROR_DEVICE_LOST))
    }
}
