//! The simulated device's transfer queue: each of its checks, tripped with bare ash and then passed.

use ash::vk::{self, AccessFlags as Mask, PipelineStageFlags as Stages};

use crate::engine::{Engine, HOST, READ, WRITE};
use crate::sim::{Check, Family, Profile, Sim};

const SIZE: u64 = 4096;
const CACHED: u32 = 2;

type Point = (vk::Semaphore, u64);

/// An engine on each queue, and one mapped buffer.
struct Rig {
    main: Engine,
    transfer: Engine,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    words: *const u32,
    sim: Sim,
}

impl Rig {
    fn new() -> Self {
        Self::with(vk::SharingMode::CONCURRENT)
    }

    fn with(sharing: vk::SharingMode) -> Self {
        let sim = Sim::new(Profile::TRANSFER_QUEUE);
        let (_, _, device, queue) = sim.ash();
        let info = vk::BufferCreateInfo::default()
            .size(SIZE)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST)
            .sharing_mode(sharing)
            .queue_family_indices(&[0, 1]);
        let wanted =
            vk::MemoryAllocateInfo::default().memory_type_index(CACHED).allocation_size(SIZE);
        // SAFETY: the memory is host-visible and as large as the buffer.
        let (buffer, memory, words) = unsafe {
            let buffer = device.create_buffer(&info, None).unwrap();
            assert_eq!(device.get_buffer_memory_requirements(buffer).size, SIZE);
            let memory = device.allocate_memory(&wanted, None).unwrap();
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            (buffer, memory, device.map_memory(memory, 0, SIZE, Default::default()).unwrap().cast())
        };
        let transfer = Engine::new(device.clone(), sim.transfer_queue().unwrap(), 1);
        Self { main: Engine::new(device, queue, 0), transfer, buffer, memory, words, sim }
    }

    /// Writes the first word.
    fn fill(&self, engine: &Engine) {
        engine.submit(|commands| engine.fill(commands, self.buffer, 0, 4, 7));
    }

    /// Copies the first word to word `to`.
    fn copy(&self, engine: &Engine, to: u64) {
        engine
            .submit(|commands| engine.copy(commands, self.buffer, self.buffer, &[[0, 4 * to, 4]]));
    }

    fn is_reached(&self, (semaphore, value): Point) -> bool {
        // SAFETY: an engine keeps its semaphore alive.
        unsafe { self.main.device.get_semaphore_counter_value(semaphore) }.unwrap() >= value
    }

    fn wait_on_host(&self, (semaphore, value): Point, nanoseconds: u64) -> bool {
        let (semaphores, values) = ([semaphore], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: as in `is_reached`.
        unsafe { self.main.device.wait_semaphores(&info, nanoseconds) }.is_ok()
    }

    /// Runs all the work, and gives the checks that it tripped.
    fn tripped(&self) -> Vec<Check> {
        self.sim.catch_up();
        let mut checks: Vec<_> = self.sim.take_findings().iter().map(|found| found.check).collect();
        checks.dedup();
        checks
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.sim.catch_up();
        // SAFETY: no work is left.
        unsafe {
            self.main.device.destroy_buffer(self.buffer, None);
            self.main.device.free_memory(self.memory, None);
        }
    }
}

/// Makes all later work on the engine's queue wait.
fn wait_on_queue(engine: &Engine, (semaphore, value): Point) {
    let (semaphores, values) = ([semaphore], [value]);
    let mut values = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&values);
    let info = vk::SubmitInfo::default()
        .wait_semaphores(&semaphores)
        .wait_dst_stage_mask(&[Stages::ALL_COMMANDS])
        .push_next(&mut values);
    // SAFETY: each test signals the value.
    unsafe { engine.device.queue_submit(engine.queue, &[info], vk::Fence::null()) }.unwrap();
}

#[test]
fn the_second_family_has_one_queue_that_only_transfers() {
    let sim = Sim::new(Profile::TRANSFER_QUEUE);
    let (instance, physical, device, _) = sim.ash();
    // SAFETY: the handles are the simulation's.
    let (families, queue) = unsafe {
        (
            instance.get_physical_device_queue_family_properties(physical),
            device.get_device_queue(1, 0),
        )
    };
    assert_eq!(families.len(), 2);
    assert_eq!((families[1].queue_flags, families[1].queue_count), (vk::QueueFlags::TRANSFER, 1));
    assert_eq!(Some(queue), sim.transfer_queue());
    assert_eq!(Sim::new(Profile::FULL_BAR).transfer_queue(), None);
}

#[test]
fn only_a_semaphore_wait_or_the_hosts_knowledge_orders_two_queues() {
    type Between = fn(&Rig, Point);
    let cases: [(&str, Between, bool); 8] = [
        ("a wait on the queue", |rig, done| wait_on_queue(&rig.main, done), true),
        ("a wait on the host", |rig, done| assert!(rig.wait_on_host(done, u64::MAX)), true),
        ("polls", |rig, done| crate::support::until(|| rig.is_reached(done)), true),
        ("an idle queue", |rig, _| rig.transfer.wait_idle(), true),
        ("nothing", |_, _| (), false),
        ("luck", |rig, _| rig.sim.catch_up(), false),
        ("a barrier", |rig, _| rig.main.submit(|c| rig.main.barrier(c, WRITE, READ)), false),
        ("too early a value", |rig, done| wait_on_queue(&rig.main, (done.0, done.1 - 1)), false),
    ];
    for (name, between, ordered) in cases {
        let rig = Rig::new();
        rig.transfer.signal();
        rig.fill(&rig.transfer);
        between(&rig, rig.transfer.signal());
        rig.copy(&rig.main, 1);
        assert_eq!(rig.tripped(), if ordered { &[][..] } else { &[Check::Hazard] }, "{name}");
    }
}

#[test]
fn two_queues_may_read_the_same_bytes_but_not_write_what_the_other_reads() {
    let rig = Rig::new();
    rig.copy(&rig.main, 1);
    rig.copy(&rig.transfer, 2);
    assert_eq!(rig.tripped(), []);
    rig.fill(&rig.transfer);
    assert_eq!(rig.tripped(), [Check::Hazard]);
}

#[test]
fn a_wait_may_be_submitted_before_its_signal() {
    let rig = Rig::new();
    let (semaphore, value) = rig.transfer.signal();
    wait_on_queue(&rig.main, (semaphore, value + 1));
    rig.copy(&rig.main, 1);
    rig.fill(&rig.transfer);
    rig.transfer.signal();
    assert_eq!(rig.tripped(), []);
}

#[test]
fn a_round_trip_through_the_other_queue_needs_no_barrier() {
    let rig = Rig::new();
    rig.fill(&rig.main);
    wait_on_queue(&rig.transfer, rig.main.signal());
    rig.copy(&rig.transfer, 1);
    wait_on_queue(&rig.main, rig.transfer.signal());
    rig.copy(&rig.main, 2);
    rig.main.submit(|commands| rig.main.barrier(commands, WRITE, HOST));
    rig.main.wait_idle();
    // SAFETY: the words lie in the mapping.
    assert_eq!(unsafe { rig.words.cast::<[u32; 3]>().read() }, [7; 3]);
    assert_eq!(rig.tripped(), []);
}

#[test]
fn a_wait_for_one_queue_leaves_the_other_in_flight() {
    let rig = Rig::new();
    rig.fill(&rig.transfer);
    assert!(rig.wait_on_host(rig.main.signal(), u64::MAX));
    assert_eq!(Family::BOTH.map(|family| rig.sim.in_flight(family)), [0, 1]);
}

#[test]
fn each_queue_stalls_by_itself() {
    for family in Family::BOTH {
        let rig = Rig::new();
        let stall = rig.sim.stall_queue(family);
        let done = [rig.main.signal(), rig.transfer.signal()];
        assert_eq!(done.map(|done| rig.wait_on_host(done, 0)), Family::BOTH.map(|f| f != family));
        drop(stall);
        assert_eq!(done.map(|done| rig.wait_on_host(done, 0)), [true; 2]);
    }
}

#[test]
fn an_exclusive_buffer_on_both_families_is_found() {
    let rig = Rig::with(vk::SharingMode::EXCLUSIVE);
    rig.fill(&rig.transfer);
    rig.transfer.wait_idle();
    assert_eq!(rig.tripped(), []);
    rig.copy(&rig.main, 1);
    assert_eq!(rig.tripped(), [Check::Family]);
}

#[test]
fn a_command_buffer_of_the_other_family_is_found() {
    let rig = Rig::new();
    rig.transfer.submit_recorded(rig.main.record(|_| ()));
    assert_eq!(rig.tripped(), [Check::Family]);
}

#[test]
fn commands_that_a_transfer_queue_cannot_run_are_found() {
    let rig = Rig::new();
    for target in [
        (Stages::COMPUTE_SHADER, Mask::empty()),
        (Stages::VERTEX_INPUT, Mask::empty()),
        (Stages::ALL_COMMANDS, Mask::SHADER_READ),
    ] {
        for (engine, expected) in [(&rig.main, &[][..]), (&rig.transfer, &[Check::Limit])] {
            engine.record(|commands| engine.barrier(commands, WRITE, target));
            assert_eq!(rig.tripped(), expected);
        }
    }
    // SAFETY: the command buffer is never submitted.
    rig.transfer.record(|commands| unsafe { rig.transfer.device.cmd_dispatch(commands, 1, 1, 1) });
    assert!(rig.tripped().contains(&Check::Limit));
}
