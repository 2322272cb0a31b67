//! Each check of the simulated device, tripped with bare ash and then passed by the right code.

use ash::vk::{
    self, AccessFlags as Mask, MemoryPropertyFlags as Flags, PipelineStageFlags as Stages,
};

use crate::engine::{Engine, HOST, READ, WRITE};
use crate::sim::{Check, Fault, Profile, Sim};

const SIZE: u64 = 8192;
const OUT_OF_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;

/// A device with one mapped buffer in its cached memory.
struct Rig {
    engine: Engine,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    words: *mut u32,
    sim: Sim,
}

impl Rig {
    fn new(profile: Profile) -> Self {
        let sim = Sim::new(profile);
        let (_, _, device, queue) = sim.ash();
        let cached = profile.types.iter().position(|(flags, _)| flags.contains(Flags::HOST_CACHED));
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(SIZE).usage(usage);
        let memory = allocate(&device, cached.unwrap(), SIZE).unwrap();
        // SAFETY: the memory is host-visible and as large as the buffer.
        let (buffer, words) = unsafe {
            let buffer = device.create_buffer(&info, None).unwrap();
            assert_eq!(device.get_buffer_memory_requirements(buffer).size, SIZE);
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            (buffer, device.map_memory(memory, 0, SIZE, Default::default()).unwrap().cast())
        };
        Self { engine: Engine::new(device, queue, 0), buffer, memory, words, sim }
    }

    fn get(&self, offset: usize) -> u32 {
        // SAFETY: every test's offsets lie in the mapping.
        unsafe { self.words.add(offset / 4).read() }
    }

    fn set(&self, offset: usize, value: u32) {
        // SAFETY: as in `get`.
        unsafe { self.words.add(offset / 4).write(value) }
    }

    fn range(&self, offset: u64, size: u64) -> [vk::MappedMemoryRange<'_>; 1] {
        [vk::MappedMemoryRange::default().memory(self.memory).offset(offset).size(size)]
    }

    fn flush(&self, offset: u64, size: u64) {
        // SAFETY: the simulation checks the range, and the driver never sees it.
        unsafe { self.engine.device.flush_mapped_memory_ranges(&self.range(offset, size)) }
            .unwrap();
    }

    fn invalidate(&self) {
        // SAFETY: the memory is mapped.
        unsafe { self.engine.device.invalidate_mapped_memory_ranges(&self.range(0, SIZE)) }
            .unwrap();
    }

    fn fill(&self, offset: u64, size: u64, value: u32) {
        self.engine.submit(|commands| self.engine.fill(commands, self.buffer, offset, size, value));
    }

    fn copy(&self, regions: &[[u64; 3]]) {
        self.engine
            .submit(|commands| self.engine.copy(commands, self.buffer, self.buffer, regions));
    }

    fn barrier(&self, from: (Stages, Mask), to: (Stages, Mask)) {
        self.engine.submit(|commands| self.engine.barrier(commands, from, to));
    }

    /// Finishes the work, and shows its writes to the host.
    fn finish(&self) {
        self.barrier(WRITE, HOST);
        self.engine.wait_idle();
    }

    /// The checks tripped since the last call, apart from the layer, whose versions differ.
    fn tripped(&self) -> Vec<Check> {
        let mut checks: Vec<_> = self.sim.take_findings().iter().map(|found| found.check).collect();
        checks.retain(|&check| check != Check::Layer);
        checks.dedup();
        checks
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.sim.catch_up();
        // SAFETY: no work is left.
        unsafe {
            self.engine.device.destroy_buffer(self.buffer, None);
            self.engine.device.free_memory(self.memory, None);
        }
    }
}

fn allocate(device: &ash::Device, index: usize, size: u64) -> Result<vk::DeviceMemory, vk::Result> {
    let info = vk::MemoryAllocateInfo::default().memory_type_index(index as u32);
    // SAFETY: the simulation checks the size.
    unsafe { device.allocate_memory(&info.allocation_size(size), None) }
}

#[test]
fn each_profile_reports_its_own_memory_and_queue() {
    for profile in Profile::ALL {
        let sim = Sim::new(profile);
        let (instance, physical, ..) = sim.ash();
        // SAFETY: the handles are the simulation's.
        let (memory, families) = unsafe {
            (
                instance.get_physical_device_memory_properties(physical),
                instance.get_physical_device_queue_family_properties(physical),
            )
        };
        let types = memory.memory_types_as_slice().iter();
        let types: Vec<_> = types.map(|t| (t.property_flags, t.heap_index as usize)).collect();
        assert_eq!(types, profile.types);
        assert_eq!(families[0].queue_flags.contains(vk::QueueFlags::COMPUTE), profile.compute);
    }
}

#[test]
fn new_memory_is_not_zero() {
    assert_ne!(Rig::new(Profile::UNIFIED).get(0), 0);
    assert_ne!(Rig::new(Profile::NON_COHERENT).get(0), 0);
}

#[test]
fn a_missed_flush_or_invalidate_gives_wrong_bytes() {
    for (flush, invalidate) in [(true, true), (false, true), (true, false)] {
        let rig = Rig::new(Profile::NON_COHERENT);
        rig.set(0, 7);
        if flush {
            rig.flush(0, 64);
        }
        rig.copy(&[[0, 256, 4]]);
        rig.finish();
        if invalidate {
            rig.invalidate();
        }
        assert_eq!(rig.get(256) == 7, flush && invalidate);
    }
}

#[test]
fn a_dirty_line_lands_on_what_the_device_writes_unless_it_was_flushed() {
    for flush in [true, false] {
        let rig = Rig::new(Profile::NON_COHERENT);
        rig.set(0, 7);
        if flush {
            rig.flush(0, 64);
        }
        rig.fill(0, 4, 9);
        rig.finish();
        rig.invalidate();
        assert_eq!(rig.get(0), if flush { 9 } else { 7 });
    }
}

#[test]
fn a_flush_writes_back_whole_atoms() {
    let rig = Rig::new(Profile::NON_COHERENT);
    rig.fill(0, 128, 7);
    rig.finish();
    rig.flush(0, 64);
    rig.invalidate();
    assert_ne!(rig.get(60), 7);
    assert_eq!(rig.get(64), 7);
    rig.flush(0, 4);
    assert_eq!(rig.tripped(), [Check::Limit]);
}

#[test]
fn the_host_sees_no_device_write_without_a_barrier() {
    for (profile, expected) in
        [(Profile::NO_BAR, &[][..]), (Profile::NON_COHERENT, &[Check::HostRead])]
    {
        let rig = Rig::new(profile);
        rig.fill(0, 4, 7);
        rig.barrier(WRITE, READ);
        rig.engine.wait_idle();
        rig.invalidate();
        assert_ne!(rig.get(0), 7);
        assert_eq!(rig.tripped(), expected);
        rig.finish();
        rig.invalidate();
        assert_eq!(rig.get(0), 7);
    }
}

#[test]
fn work_runs_only_once_it_is_waited_for() {
    let rig = Rig::new(Profile::UNIFIED);
    rig.fill(0, 4, 7);
    assert_ne!(rig.get(0), 7);
    rig.finish();
    assert_eq!(rig.get(0), 7);
}

#[test]
fn overlapping_regions_of_one_copy_are_found() {
    let rig = Rig::new(Profile::UNIFIED);
    for (regions, expected) in [
        ([[0, 100, 8], [0, 108, 8]], &[][..]),
        ([[0, 100, 8], [16, 107, 8]], &[Check::Overlap]),
        ([[0, 100, 8], [107, 200, 8]], &[Check::Overlap]),
    ] {
        rig.engine.record(|commands| rig.engine.copy(commands, rig.buffer, rig.buffer, &regions));
        assert_eq!(rig.tripped(), expected);
    }
}

#[test]
fn a_host_write_to_memory_in_flight_is_found() {
    for profile in [Profile::UNIFIED, Profile::NO_BAR, Profile::NON_COHERENT] {
        for (offset, expected) in
            [(64, &[][..]), (0, &[Check::HostWrite]), (256, &[Check::HostWrite])]
        {
            let rig = Rig::new(profile);
            rig.copy(&[[0, 256, 64]]);
            rig.set(offset, 7);
            rig.flush(offset as u64, 64);
            rig.finish();
            assert_eq!(rig.tripped(), expected, "{} at {offset}", profile.name);
        }
    }
}

#[test]
fn a_host_write_over_a_device_write_needs_a_barrier_to_host_write() {
    let read_only = (Stages::HOST, Mask::HOST_READ);
    for profile in [Profile::UNIFIED, Profile::NO_BAR, Profile::NON_COHERENT] {
        for (to, offset, expected) in [
            (HOST, 0, &[][..]),
            (READ, 64, &[]),
            (READ, 0, &[Check::HostOverwrite]),
            (read_only, 0, &[Check::HostOverwrite]),
        ] {
            let rig = Rig::new(profile);
            rig.fill(0, 64, 7);
            rig.barrier(WRITE, to);
            rig.engine.wait_idle();
            rig.set(offset, 8);
            rig.flush(offset as u64, 64);
            assert_eq!(rig.tripped(), expected, "{} at {offset} after {to:?}", profile.name);
        }
    }
}

#[test]
fn a_paused_call_is_held_while_others_go_on() {
    let sim = Sim::new(Profile::UNIFIED);
    let device = sim.ash().2;
    std::thread::scope(|scope| {
        let pause = sim.pause("vkAllocateMemory");
        assert!(!pause.is_entered());
        let held = scope.spawn(|| allocate(&device, 0, 4096).unwrap());
        pause.wait_until_entered();
        let other = allocate(&device, 0, 64).unwrap();
        assert_eq!((sim.heap_usage(), held.is_finished()), (vec![64], false));
        drop(pause);
        for memory in [held.join().unwrap(), other] {
            // SAFETY: nothing uses it.
            unsafe { device.free_memory(memory, None) };
        }
    });
}

#[test]
fn a_missing_or_wrong_barrier_between_submits_is_found() {
    let execution_only = (Stages::TRANSFER, Mask::empty());
    let shader = (Stages::COMPUTE_SHADER, Mask::SHADER_READ);
    for (barrier, expected) in [
        (Some((WRITE, READ)), &[][..]),
        (None, &[Check::Hazard]),
        (Some((execution_only, READ)), &[Check::Hazard]),
        (Some((WRITE, shader)), &[Check::Hazard]),
    ] {
        let rig = Rig::new(Profile::UNIFIED);
        rig.fill(0, 8, 7);
        if let Some((from, to)) = barrier {
            rig.barrier(from, to);
        }
        rig.copy(&[[7, 100, 1]]);
        assert_eq!(rig.tripped(), expected);
    }
}

#[test]
fn a_write_must_follow_reads_and_writes_of_its_bytes() {
    let rig = Rig::new(Profile::UNIFIED);
    for (offset, expected) in [(8, &[][..]), (4, &[Check::Hazard]), (104, &[Check::Hazard])] {
        rig.copy(&[[0, 100, 8]]);
        rig.fill(offset, 4, 7);
        assert_eq!(rig.tripped(), expected);
        rig.engine.wait_idle();
    }
}

#[test]
fn resetting_a_pool_in_flight_is_found() {
    let rig = Rig::new(Profile::UNIFIED);
    rig.fill(0, 4, 7);
    // SAFETY: the simulation finishes the work before the driver sees the reset.
    unsafe { rig.engine.device.reset_command_pool(rig.engine.pool, Default::default()) }.unwrap();
    assert_eq!(rig.tripped(), [Check::InUse]);
}

#[test]
fn destroying_a_buffer_that_work_needs_is_found() {
    for submitted in [true, false] {
        let mut rig = Rig::new(Profile::UNIFIED);
        let buffer = std::mem::take(&mut rig.buffer);
        let commands = rig.engine.record(|commands| rig.engine.fill(commands, buffer, 0, 4, 7));
        if submitted {
            rig.engine.submit_recorded(commands);
        }
        // SAFETY: the simulation lets the driver run no work on a destroyed buffer.
        unsafe { rig.engine.device.destroy_buffer(buffer, None) };
        if !submitted {
            rig.engine.submit_recorded(commands);
        }
        assert_eq!(rig.tripped(), [Check::InUse]);
    }
}

#[test]
fn a_profile_holds_its_user_to_its_limits() {
    let rig = Rig::new(Profile::NO_COMPUTE);
    rig.barrier(WRITE, (Stages::COMPUTE_SHADER, Mask::SHADER_READ));
    assert_eq!(rig.tripped(), [Check::Limit]);

    let rig = Rig::new(Profile::FULL_BAR);
    rig.fill(4, 4096, 7);
    assert_eq!(rig.tripped(), [Check::Limit]);

    let rig = Rig::new(Profile::LOWEST_LIMITS);
    assert_eq!(allocate(&rig.engine.device, 0, 9 << 30), Err(OUT_OF_MEMORY));
    assert_eq!(rig.tripped(), [Check::Limit]);

    let rig = Rig::new(Profile::SMALL_BAR);
    assert_eq!(allocate(&rig.engine.device, 2, 257 << 20), Err(OUT_OF_MEMORY));
}

#[test]
fn two_threads_in_the_queue_are_found() {
    let rig = Rig::new(Profile::UNIFIED);
    let stall = rig.sim.stall();
    rig.fill(0, 4, 7);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.engine.wait_idle());
        while rig.sim.waiters() == 0 {
            std::thread::yield_now();
        }
        rig.fill(4, 4, 7);
        drop(stall);
    });
    assert_eq!(rig.tripped(), [Check::QueueRace]);
}

#[test]
#[should_panic(expected = "Leak")]
fn a_leaked_object_fails_the_test() {
    allocate(&Sim::new(Profile::UNIFIED).ash().2, 0, 4).unwrap();
}

#[test]
#[should_panic(expected = "VUID-vkCmdFillBuffer-dstOffset-00025")]
fn a_message_from_the_layer_fails_the_test() {
    let rig = Rig::new(Profile::UNIFIED);
    rig.engine.record(|commands| rig.engine.fill(commands, rig.buffer, 1, 4, 7));
}

#[test]
fn a_fault_strikes_the_chosen_calls() {
    let rig = Rig::new(Profile::UNIFIED);
    // SAFETY: the queue is the rig's.
    let three_waits =
        || [(); 3].map(|()| unsafe { rig.engine.device.queue_wait_idle(rig.engine.queue) });
    rig.sim.inject(1, Fault::Once(OUT_OF_MEMORY));
    assert_eq!(three_waits(), [Ok(()), Err(OUT_OF_MEMORY), Ok(())]);
    rig.sim.inject(1, Fault::Lasting(OUT_OF_MEMORY));
    assert_eq!(three_waits(), [Ok(()), Err(OUT_OF_MEMORY), Err(OUT_OF_MEMORY)]);
    rig.sim.inject(1, Fault::Loss);
    assert_eq!(three_waits(), [Ok(()), Err(vk::Result::ERROR_DEVICE_LOST), Ok(())]);
}

#[test]
fn ending_a_debug_group_of_another_command_buffer_is_found() {
    let rig = Rig::new(Profile::UNIFIED);
    let debug = ash::ext::debug_utils::Device::new(&rig.sim.ash().0, &rig.engine.device);
    let label = vk::DebugUtilsLabelEXT::default().label_name(c"group");
    // SAFETY: the driver sees neither command.
    unsafe {
        rig.engine.submit(|commands| debug.cmd_begin_debug_utils_label(commands, &label));
        rig.engine.submit(|commands| debug.cmd_end_debug_utils_label(commands));
    }
    assert_eq!(rig.tripped(), [Check::Limit]);
}
