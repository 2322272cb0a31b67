//! What the parts of this binary share, beyond `common`.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Wake, Waker};
use std::thread;

use ash::vk;
use vkbuf::{
    Buffer, BufferDescriptor, BufferUsages, Device, DeviceOptions, Location, QueueLock, Submission,
    webgpu,
};

use crate::common::{Gpu, RW, noise};
use crate::engine::Engine;
use crate::sim::{Profile, Sim};

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const TRANSFER: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(
    vk::BufferUsageFlags::TRANSFER_SRC.as_raw() | vk::BufferUsageFlags::TRANSFER_DST.as_raw(),
);
pub(crate) const GENERAL: BufferUsages = RW.union(BufferUsages::STORAGE);

/// Every profile and then the plain device (`None`), or the one that `VKBUF_TEST_PROFILE` names.
pub(crate) fn profiles() -> Vec<Option<Profile>> {
    match std::env::var_os("VKBUF_TEST_PROFILE") {
        Some(_) => vec![Profile::from_env()],
        None => Profile::ALL.into_iter().map(Some).chain([None]).collect(),
    }
}

pub(crate) fn name(profile: Option<Profile>) -> &'static str {
    profile.map_or("plain", |profile| profile.name)
}

/// Runs `test` on each of [`profiles`].
pub(crate) fn everywhere_with(options: DeviceOptions, test: impl Fn(&Gpu)) {
    for profile in profiles() {
        println!("on {}", name(profile));
        test(&Gpu::on(profile, options.clone()));
    }
}

pub(crate) fn everywhere(test: impl Fn(&Gpu)) {
    everywhere_with(DeviceOptions::new(), test);
}

/// Up to a MiB of [`noise`], with no cost to make.
pub(crate) fn sample(seed: u64, len: u64) -> &'static [u8] {
    const STARTS: usize = 65_521;
    static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| noise(STARTS + (1 << 20), 0));
    &POOL[(seed % STARTS as u64) as usize..][..len as usize]
}

/// Shows only where the bytes first differ.
#[track_caller]
pub(crate) fn assert_bytes(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    if actual != expected {
        let at = actual.iter().zip(expected).position(|(a, b)| a != b).unwrap();
        let end = actual.len().min(at + 16);
        panic!(
            "from byte {at}: found {:02x?}, expected {:02x?}",
            &actual[at..end],
            &expected[at..end]
        );
    }
}

/// Returns once `condition` holds. If it never does, the device's watchdog ends the test.
pub(crate) fn until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

/// Polls `future` once, with a waker that runs `callback` the first time that it is woken. Returns
/// whether the future is pending.
pub(crate) fn on_wake(
    future: &mut (impl Future + Unpin),
    callback: impl FnOnce() + Send + 'static,
) -> bool {
    struct Callback<F>(Mutex<Option<F>>);
    impl<F: FnOnce()> Wake for Callback<F> {
        fn wake(self: Arc<Self>) {
            let callback = self.0.lock().unwrap().take();
            callback.into_iter().for_each(|callback| callback());
        }
    }
    poll(future, Arc::new(Callback(Mutex::new(Some(callback)))).into())
}

fn poll(future: &mut (impl Future + Unpin), waker: Waker) -> bool {
    Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending()
}

/// How often a future has been woken. One that was ready at once counts as woken.
pub(crate) struct Wakes(AtomicUsize);

impl Wakes {
    pub(crate) fn of(future: &mut (impl Future + Unpin)) -> Arc<Self> {
        let wakes = Arc::new(Self(AtomicUsize::new(0)));
        if !poll(future, wakes.clone().into()) {
            wakes.wake_by_ref();
        }
        wakes
    }

    pub(crate) fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Runs `work` on `count` threads at once, with each one's index.
pub(crate) fn on_threads(count: u64, work: impl Fn(u64) + Sync) {
    let work = &work;
    thread::scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || work(index)))));
}

pub(crate) fn webgpu_device() -> webgpu::Device {
    let adapter = webgpu::request_adapter(webgpu::AdapterOptions::default()).unwrap();
    adapter.request_device(&[], &[]).unwrap()
}

/// A simulated device whose queue lock is a mutex of the engine's, which vkbuf cannot see it take.
pub(crate) fn under_mutex(profile: Profile, options: DeviceOptions) -> (Gpu, Sim, Arc<Mutex<()>>) {
    let (sim, mutex) = (Sim::new(profile), Arc::new(Mutex::new(())));
    let raw = sim.raw().queue_lock(QueueLock::from_mutex(Arc::clone(&mutex)));
    // SAFETY: `raw` describes the simulation truly, and every use of the queue takes the mutex.
    let device = unsafe { Device::from_raw(raw, options) }.unwrap();
    (Gpu::adopt(device, Some(sim.clone())), sim, mutex)
}

pub(crate) fn at(
    gpu: &Gpu,
    location: Location,
    size: u64,
    usage: BufferUsages,
) -> vkbuf::Result<Buffer> {
    gpu.create_buffer_in(
        location,
        &BufferDescriptor { label: None, size, usage, mapped_at_creation: false },
    )
}

/// One frame of the engine's.
pub(crate) fn submit(
    gpu: &Gpu,
    engine: &Engine,
    body: impl FnOnce(vk::CommandBuffer),
) -> Submission {
    let commands = [engine.record(body)];
    let batch = vk::SubmitInfo::default().command_buffers(&commands);
    // SAFETY: the callers hold the guards and frames that the commands use.
    unsafe { gpu.queue.submit_raw(&[batch], vk::Fence::null()) }.unwrap()
}
