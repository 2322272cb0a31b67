//! Writes, encoders and submits, and how invalid objects spread through them.

use vkbuf::webgpu::ExceptionKind::Operation;
use vkbuf::webgpu::{CommandEncoder, MAP_MODE_READ};

use crate::support::{Fixture, thrown};

#[test]
fn a_selection_outside_the_data_or_not_of_whole_words_throws_and_raises_nothing() {
    let gpu = Fixture::new();
    let huge = u64::MAX;
    for buffer in [gpu.readable(16), gpu.invalid(false)] {
        for (offset, size) in
            [(5, None), (2, Some(4)), (1, None), (0, Some(3)), (huge, Some(2)), (2, Some(huge))]
        {
            let result = gpu.queue().write_buffer(&buffer, 0, &[1u16; 4], offset, size);
            assert_eq!(thrown(result), Some(Operation), "{offset} {size:?}");
        }
    }
}

#[test]
fn only_the_selected_part_of_the_data_must_be_whole_words_and_fit() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(4);
    let data = [1u8, 2, 3, 4, 5, 6, 7];
    gpu.queue().write_buffer(&buffer, 0, &data, 3, None).unwrap();
    gpu.queue().write_buffer(&buffer, 4, &data, 7, None).unwrap();
    assert_eq!(gpu.contents::<u8>(&buffer), [4, 5, 6, 7]);
}

#[test]
fn a_refused_write_leaves_the_buffer_and_the_queue_usable() {
    let (gpu, other) = (Fixture::new(), Fixture::new());
    let (buffer, invalid, foreign) = (gpu.filled(&[1]), gpu.invalid(false), other.readable(8));
    for (words, target) in [("0..8", &buffer), ("invalid", &invalid), ("another device", &foreign)]
    {
        gpu.refuses(words, || gpu.queue().write_buffer(target, 0, &[2u32; 2], 0, None)).unwrap();
    }
    assert_eq!(gpu.contents::<u32>(&buffer), [1]);
}

#[test]
fn an_encoder_raises_its_first_error_at_finish_and_none_of_its_commands_runs() {
    let gpu = Fixture::new();
    let (buffer, invalid) = (gpu.filled(&[1]), gpu.invalid(false));
    type Command<'a> = &'a dyn Fn(&mut CommandEncoder);
    let mistakes: [(&str, Command); 5] = [
        ("multiple of 4", &|encoder| encoder.clear_buffer(&buffer, 0, Some(2))),
        ("invalid", &|encoder| encoder.clear_buffer(&invalid, 0, Some(0))),
        ("invalid", &|encoder| encoder.copy_buffer_to_buffer(&invalid, 0, &buffer, 0, Some(4))),
        ("invalid", &|encoder| encoder.copy_buffer_to_buffer(&buffer, 0, &invalid, 0, None)),
        ("no debug group", &|encoder| encoder.pop_debug_group()),
    ];
    for (words, mistake) in mistakes {
        let mut encoder = gpu.create_command_encoder(None);
        encoder.clear_buffer(&buffer, 0, None);
        mistake(&mut encoder);
        encoder.clear_buffer(&buffer, 8, None);
        let commands = gpu.refuses(words, || encoder.finish());
        gpu.refuses("command buffer is invalid", || gpu.queue().submit([&commands]));
    }
    assert_eq!(gpu.contents::<u32>(&buffer), [1]);
}

#[test]
fn a_group_left_open_is_an_error_at_finish() {
    let gpu = Fixture::new();
    let mut encoder = gpu.create_command_encoder(None);
    encoder.push_debug_group("outer");
    encoder.push_debug_group("inner\0");
    encoder.pop_debug_group();
    gpu.refuses("still open", || encoder.finish());
}

#[test]
fn a_finished_encoder_refuses_every_call_and_its_commands_stand() {
    let gpu = Fixture::new();
    let (source, buffer) = (gpu.filled(&[3, 4]), gpu.filled(&[1, 2]));
    let mut encoder = gpu.create_command_encoder(None);
    encoder.clear_buffer(&buffer, 4, None);
    let commands = encoder.finish();

    gpu.refuses("finished", || encoder.clear_buffer(&buffer, 0, None));
    gpu.refuses("finished", || encoder.copy_buffer_to_buffer(&source, 0, &buffer, 0, None));
    gpu.refuses("finished", || encoder.push_debug_group("late"));
    gpu.refuses("finished", || encoder.pop_debug_group());
    gpu.refuses("finished", || encoder.insert_debug_marker("late"));
    let second = gpu.refuses("finished", || encoder.finish());
    gpu.refuses("invalid", || gpu.queue().submit([&second]));

    gpu.queue().submit([&commands]);
    assert_eq!(gpu.contents::<u32>(&buffer), [1, 0]);
}

#[test]
fn a_submit_uses_up_all_its_command_buffers_even_when_it_fails() {
    let gpu = Fixture::new();
    let buffer = gpu.filled(&[1]);
    let clear = || {
        let mut encoder = gpu.create_command_encoder(None);
        encoder.clear_buffer(&buffer, 0, None);
        encoder.finish()
    };
    let (before, twice, after) = (clear(), clear(), clear());
    gpu.refuses("already submitted", || gpu.queue().submit([&before, &twice, &twice, &after]));
    gpu.refuses("already submitted", || gpu.queue().submit([&before]));
    gpu.refuses("already submitted", || gpu.queue().submit([&after]));
    assert_eq!(gpu.contents::<u32>(&buffer), [1]);
}

#[test]
fn the_state_of_a_buffer_is_checked_at_submit() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(4);
    let mapped = buffer.map_async(MAP_MODE_READ, 0, None).unwrap();
    let [early, timely, late] = [(); 3].map(|()| {
        let mut encoder = gpu.create_command_encoder(None);
        encoder.clear_buffer(&buffer, 0, None);
        encoder.finish()
    });
    gpu.refuses("map", || gpu.queue().submit([&early]));
    mapped.wait().unwrap();
    buffer.unmap();
    gpu.queue().submit([&timely]);
    buffer.destroy();
    gpu.refuses("destroyed", || gpu.queue().submit([&late]));
}

#[test]
fn work_is_done_only_after_earlier_maps_are_ready() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(1 << 20);
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
    let mapped = buffer.map_async(MAP_MODE_READ, 0, None).unwrap();
    gpu.queue().on_submitted_work_done().wait();
    assert!(mapped.is_ready());
}
