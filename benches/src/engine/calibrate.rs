//! Finds how long the shader must spin for a frame to take a given time on this device.

use std::time::Duration;

use anyhow::Result;

/// It ends the search on a driver whose time does not grow with the count.
const MOST_LOOPS: u32 = 1 << 20;

/// `time` gives a frame's time at a count. The result is 0 if a frame is too long even then.
pub(super) fn loops_for(
    target: Duration,
    mut time: impl FnMut(u32) -> Result<Duration>,
) -> Result<u32> {
    let mut below = (0, time(0)?);
    if below.1 >= target {
        return Ok(0);
    }
    let mut above = (64, time(64)?);
    while above.1 < target {
        if above.0 >= MOST_LOOPS {
            return Ok(above.0);
        }
        (below, above) = (above, (above.0 * 4, time(above.0 * 4)?));
    }
    // The time is flat while the CPU is the slower, and then a straight line, so a few chords find it.
    let chord = |below: (u32, Duration), above: (u32, Duration)| {
        let share = (target - below.1).div_duration_f64(above.1 - below.1);
        below.0 + (f64::from(above.0 - below.0) * share).round() as u32
    };
    for _ in 0..4 {
        let loops = chord(below, above);
        let tried = (loops, time(loops)?);
        *(if tried.1 < target { &mut below } else { &mut above }) = tried;
    }
    Ok(chord(below, above))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    #[test]
    fn it_meets_the_target_on_fast_and_slow_devices_and_past_a_busy_cpu() {
        for (target, cpu, nanoseconds_a_loop) in
            [(55, 5, 70), (55, 45, 70), (750, 90, 3), (750, 5, 900)]
        {
            let time = |loops: u32| {
                let gpu = 20 * MICROSECOND + loops * Duration::from_nanos(nanoseconds_a_loop);
                gpu.max(cpu * MICROSECOND)
            };
            let loops = loops_for(target * MICROSECOND, |loops| Ok(time(loops))).unwrap();
            let share = time(loops).div_duration_f64(target * MICROSECOND);
            assert!((0.98..1.02).contains(&share), "{target} µs: {loops} loops, {share}");
        }
    }

    #[test]
    fn it_ends_on_a_device_that_is_always_too_slow_or_too_fast() {
        let loops = |time| loops_for(55 * MICROSECOND, |_| Ok(time * MICROSECOND)).unwrap();
        assert_eq!([loops(60), loops(50)], [0, MOST_LOOPS]);
    }
}
