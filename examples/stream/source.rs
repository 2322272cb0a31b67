//! The bytes to stream: a file, repeated or cut to a size, and padded with zeros to whole words.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use vkbuf::{Buffer, Queue};

use crate::Result;

const ASSET_SIZE: u64 = 8 << 20;

pub(crate) struct Source {
    path: PathBuf,
    file_size: u64,
    size: u64,
}

impl Source {
    /// With no `size`, it is the file once.
    pub(crate) fn new(path: PathBuf, size: Option<u64>) -> Result<Self> {
        let file = fs::metadata(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        if !file.is_file() || file.len() == 0 || size == Some(0) {
            return Err(format!("{}: there is nothing to stream", path.display()).into());
        }
        Ok(Self { path, file_size: file.len(), size: size.unwrap_or(file.len()) })
    }

    pub(crate) fn padded_size(&self) -> u64 {
        self.size.next_multiple_of(4)
    }

    /// The ranges in which it is loaded.
    pub(crate) fn assets(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let end = self.padded_size();
        (0..end).step_by(ASSET_SIZE as usize).map(move |start| start..end.min(start + ASSET_SIZE))
    }

    /// Fills `bytes` from `offset` on, but for the padding.
    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result {
        let len = (self.size - offset).min(bytes.len() as u64) as usize;
        let read = self.read_repeating(offset % self.file_size, &mut bytes[..len]);
        Ok(read.map_err(|error| format!("{}: {error}", self.path.display()))?)
    }

    fn read_repeating(&self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        let once = self.file_size.min(bytes.len() as u64);
        let (to_end, from_start) =
            bytes[..once as usize].split_at_mut(once.min(self.file_size - start) as usize);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(to_end)?;
        file.rewind()?;
        file.read_exact(from_start)?;
        // A short file is doubled in memory, and not read again and again.
        let mut filled = once as usize;
        while filled < bytes.len() {
            let more = filled.min(bytes.len() - filled);
            bytes.copy_within(..more, filled);
            filled += more;
        }
        Ok(())
    }

    /// Compares every byte of `pool` with the file, and likewise the last word of each asset as a frame
    /// saw it.
    pub(crate) fn verify(&self, queue: &Queue, pool: &Buffer, seen: &[u8]) -> Result {
        for (number, range) in self.assets().enumerate() {
            let mut expected = vec![0; (range.end - range.start) as usize];
            self.read(range.start, &mut expected)?;
            if *queue.read_buffer(pool, range)?.wait()? != *expected {
                return Err(format!("asset {number} differs from the file").into());
            }
            if !expected.ends_with(&seen[4 * number..][..4]) {
                return Err(format!("a frame saw asset {number} before it had arrived").into());
            }
        }
        Ok(())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes from {}", self.size, self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use vkbuf::{BufferUsages, Device, DeviceOptions};

    use super::*;

    #[test]
    fn the_repeated_file_passes_and_one_wrong_byte_in_the_pool_or_in_a_frame_does_not() {
        let (size, file) = (ASSET_SIZE as usize + 9999, fs::read(file!()).unwrap());
        let source = Source::new(file!().into(), Some(size as u64)).unwrap();
        let mut bytes = file.repeat(size / file.len() + 1);
        bytes.truncate(size);
        bytes.push(0);
        let seen = [&bytes[ASSET_SIZE as usize - 4..][..4], &bytes[size - 3..]].concat();
        let device = Device::new(DeviceOptions::new()).unwrap();
        let verdict = |bytes: &[u8], seen: &[u8]| {
            let pool = device.create_buffer_init(None, BufferUsages::COPY_SRC, bytes).unwrap();
            source.verify(&device.queue(), &pool, seen).map_err(|error| error.to_string())
        };
        assert_eq!(verdict(&bytes, &seen), Ok(()));
        assert!(verdict(&bytes, &[0; 8]).unwrap_err().starts_with("a frame saw asset 0"));
        bytes[size - 100] ^= 1;
        assert_eq!(verdict(&bytes, &seen).unwrap_err(), "asset 1 differs from the file");
    }
}
