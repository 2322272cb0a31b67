//! What real drivers get wrong, and vkbuf must step round.

use vkbuf::*;

use crate::common::*;
use crate::sim::Profile;
use crate::support::everywhere;

#[test]
fn each_command_buffer_begins_and_ends_the_debug_groups_that_it_lies_in() {
    everywhere(|gpu| {
        let buffer = gpu.buffer(8, RW);
        let raw = |encoder: &mut CommandEncoder, depth: usize| {
            let check = |recorder: &RawRecorder<'_>| {
                if let Some(sim) = &gpu.sim {
                    let groups = sim.groups(recorder.command_buffer());
                    // A transfer queue may have none.
                    assert_eq!(groups.len(), if gpu.has_compute() { depth.min(32) } else { 0 });
                    assert!(groups.first().is_none_or(|outermost| outermost == "commands"));
                }
            };
            // SAFETY: it records nothing.
            unsafe { encoder.record_raw(&[], check) }
        };
        let submitted = gpu.run(|encoder| {
            for depth in 1..40 {
                raw(encoder, depth)?;
                encoder.push_debug_group("group")?;
                encoder.fill_buffer(&buffer, 0, Some(4), 0x0101_0101)?;
            }
            for depth in (1..40).rev() {
                encoder.insert_debug_marker("marker")?;
                encoder.pop_debug_group()?;
                raw(encoder, depth)?;
            }
            encoder.fill_buffer(&buffer, 4, None, 0x0202_0202)
        });
        submitted.unwrap();
        assert_eq!(gpu.read(&buffer), [1, 1, 1, 1, 2, 2, 2, 2]);
        if let Some(sim) = &gpu.sim {
            let begun = sim.calls_to("vkCmdBeginDebugUtilsLabelEXT");
            assert_eq!(sim.calls_to("vkCmdEndDebugUtilsLabelEXT"), begun);
        }
    });
}

#[test]
fn a_mapping_that_succeeds_with_no_address_is_out_of_memory() {
    let (gpu, sim) = Gpu::simulated(Profile::UNIFIED, DeviceOptions::new());
    sim.exhaust_addresses(true);
    for size in [4, 16 << 20] {
        assert_fails(gpu.try_buffer(size, READBACK, false), ErrorKind::OutOfMemory, "vkMapMemory");
    }
    assert_eq!(sim.heap_usage(), [0]);
    sim.exhaust_addresses(false);
    assert_eq!(gpu.read(&gpu.filled(READBACK, &[1; 4])), [1; 4]);
}
