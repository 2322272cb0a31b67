//! Finds which way vkbuf takes for each load, by giving it the load and reading its counters.

use anyhow::Result;
use vkbuf::{Buffer, Device, DeviceOptions, Stats};

use super::{Load, MOST_SPAN, Sweep, Way};
use crate::adapter::Adapter;
use crate::sides::create_buffer;

/// For each load of each sweep, whether vkbuf takes the sweep's first way.
pub(super) fn choices(adapter: &Adapter, sweeps: &[Sweep]) -> Result<Vec<Vec<bool>>> {
    let (mut choices, data) = (vec![Vec::new(); sweeps.len()], vec![1; MOST_SPAN]);
    for direct in [false, true] {
        let options = DeviceOptions::new().adapter(adapter.index.to_string());
        let device = Device::new(options.direct_writes(direct))?;
        let [source, destination] = [(); 2].map(|()| create_buffer(&device, MOST_SPAN as u64));
        let buffers = [source?, destination?];
        // Written buffers need no zeroing, which could take another path.
        for buffer in &buffers {
            device.queue().write_buffer(buffer, 0, &data)?;
        }
        device.queue().flush()?.wait()?;
        for (sweep, choices) in sweeps.iter().zip(&mut choices) {
            let way = sweep.ways[0];
            for load in sweep.loads().filter(|_| direct == (way == Way::Direct)) {
                let cost = cost(&device, &buffers, load, &data[..load.size])?;
                choices.push(match way {
                    Way::Shader => cost.scatter_dispatches > 0,
                    Way::Regions => cost.copy_regions > 0,
                    Way::Updates => cost.update_commands > 0,
                    Way::Direct => cost.bytes_staged == 0,
                });
            }
        }
    }
    Ok(choices)
}

fn cost(device: &Device, [from, to]: &[Buffer; 2], load: Load, record: &[u8]) -> Result<Stats> {
    let (before, queue) = (device.stats(), device.queue());
    let mut encoder = device.create_command_encoder(None);
    for (source, destination) in load.offsets() {
        let [source, destination, size] = [source, destination, load.size].map(|n| n as u64);
        if load.is_upload {
            queue.write_buffer(to, destination, record)?;
        } else {
            encoder.copy_buffer_to_buffer(from, source, to, destination, Some(size))?;
        }
    }
    queue.submit([encoder.finish()?])?.wait()?;
    Ok(device.stats() - before)
}
