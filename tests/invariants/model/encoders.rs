//! Steps that record commands and submit them, in any order. The model keeps a script of each
//! encoder's effects, and plays it at the submit.

use std::fmt::Arguments;
use std::ops::Range;

use ash::vk::{self, AccessFlags2 as Access};
use vkbuf::{
    BufferUsages as Usages, BufferUse, CommandEncoder, ErrorKind, Pending, ReadBytes, Step,
    SubmitOptions,
};

use super::arguments::Request;
use super::transfers::{RECORD, readable, writable};
use super::{ENCODERS, Handle, Model, Shadow, Verdict, require, valid};
use crate::support::sample;

enum Source {
    Value(u32),
    Data(&'static [u8]),
    Buffer(usize, u64),
    /// The range is only read, into this result.
    Read(Pending<ReadBytes>),
}

#[derive(Default)]
pub(super) struct Script {
    /// The buffers that must be available at the submit.
    uses: Vec<usize>,
    /// A buffer, a range of it, and where its new bytes come from.
    effects: Vec<(usize, Range<u64>, Source)>,
}

pub(super) struct Encoder {
    real: CommandEncoder,
    script: Script,
    groups: usize,
    /// Its first failure, which every later call repeats.
    validity: Verdict,
}

impl Model<'_> {
    fn with_encoder(&mut self, record: impl FnOnce(&mut Self, &mut Encoder) -> Option<()>) {
        let slot = self.rng.usize(..ENCODERS);
        self.note(format_args!("in encoder {slot}:"));
        let mut encoder = self.encoders[slot].take().unwrap_or_else(|| Encoder {
            real: self.gpu.create_command_encoder(Some("model").filter(|_| slot == 0)),
            script: Script::default(),
            groups: 0,
            validity: Ok(()),
        });
        record(self, &mut encoder);
        // Most invalid encoders go at once, so that most commands count.
        if encoder.validity.is_ok() || self.rarely(3) {
            self.encoders[slot] = Some(encoder);
        }
    }

    #[track_caller]
    fn judge_command(
        &mut self,
        encoder: &mut Encoder,
        call: Arguments<'_>,
        result: vkbuf::Result<()>,
        verdict: Verdict,
    ) -> Option<()> {
        let verdict = encoder.validity.and(verdict);
        encoder.validity = result.clone().map_err(|error| error.kind());
        self.judge(call, result, verdict)
    }

    pub(super) fn encode(&mut self) {
        self.with_encoder(|model, encoder| match model.rng.u8(..22) {
            0..4 => model.fill(encoder),
            4..13 => model.copy(encoder),
            13..15 => model.encode_write(encoder),
            15 => model.encode_scattered(encoder),
            16..19 => model.record_raw(encoder),
            19..21 => model.encode_read(encoder),
            _ => model.annotate(encoder),
        });
    }

    fn fill(&mut self, encoder: &mut Encoder) -> Option<()> {
        let Handle { id, buffer } = self.pick(writable)?;
        let request @ Request(offset, size) = self.request(0..buffer.size(), u64::MAX, (4, 4));
        let value = self.one_of(&[0, 0, 0x0102_0304, u32::MAX]);
        let result = match value {
            0 => encoder.real.clear_buffer(&buffer, offset, size),
            _ => encoder.real.fill_buffer(&buffer, offset, size, value),
        };
        let range = request.check(0..buffer.size(), (4, 4));
        let verdict = valid(range.is_some() && self.shadows[id].allows(Usages::COPY_DST));
        self.judge_command(
            encoder,
            format_args!("fill(#{id}, {request:?}, {value:#x})"),
            result,
            verdict,
        )?;
        encoder.script.add(id, range?, Source::Value(value))
    }

    fn encode_write(&mut self, encoder: &mut Encoder) -> Option<()> {
        let Handle { id, buffer } = self.pick(writable)?;
        let unit = self.one_of(&[1, 4, 4]);
        let (offset, len) = self.slice_request(buffer.size(), unit);
        let data = sample(self.rng.u64(..), len);
        let range = Request(offset, Some(len)).check(0..buffer.size(), (unit, unit));
        let verdict = require(len.is_multiple_of(unit), ErrorKind::Operation)
            .and(valid(range.is_some() && self.shadows[id].allows(Usages::COPY_DST)));
        let result = match unit {
            1 => encoder.real.write_bytes(&buffer, offset, data),
            _ => encoder.real.write_buffer(&buffer, offset, data),
        };
        self.judge_command(
            encoder,
            format_args!("write(#{id}, {offset}, {len} bytes)"),
            result,
            verdict,
        )?;
        encoder.script.add(id, range?, Source::Data(data))
    }

    fn encode_scattered(&mut self, encoder: &mut Encoder) -> Option<()> {
        let Handle { id, buffer } = self.pick(writable)?;
        let (indices, records, fit) = self.records(buffer.size());
        let result = encoder.real.write_scattered(&buffer, &indices, records);
        let verdict = valid(fit && self.shadows[id].allows(Usages::COPY_DST));
        self.judge_command(
            encoder,
            format_args!("write_scattered(#{id}, {indices:?})"),
            result,
            verdict,
        )?;
        encoder.script.add(id, 0..0, Source::Data(&[]))?;
        indices.iter().zip(records).try_for_each(|(&index, record)| {
            let start = u64::from(index) * RECORD;
            encoder.script.add(id, start..start + RECORD, Source::Data(record))
        })
    }

    fn encode_read(&mut self, encoder: &mut Encoder) -> Option<()> {
        let Handle { id, buffer } = self.pick(readable)?;
        let request = self.request(0..buffer.size(), u64::MAX, (1, 1));
        let range = request.check(0..buffer.size(), (1, 1));
        let verdict = valid(range.is_some() && self.shadows[id].allows(Usages::COPY_SRC));
        let result = encoder.real.read_buffer(&buffer, request.bounds());
        let outcome = result.as_ref().map(drop).map_err(Clone::clone);
        self.judge_command(encoder, format_args!("read(#{id}, {request:?})"), outcome, verdict)?;
        let pending = result.ok()?;
        self.judge(
            format_args!("wait(unsubmitted read)"),
            pending.wait(),
            Err(ErrorKind::Operation),
        );
        encoder.script.add(id, range?, Source::Read(pending))
    }

    fn copy(&mut self, encoder: &mut Encoder) -> Option<()> {
        let (from, to) = (self.pick(readable)?, self.pick(writable)?);
        let any_bytes = if from.id == to.id { !self.rarely(10) } else { self.rarely(4) };
        let unit = if any_bytes { 1 } else { 4 };
        let most = to.buffer.size() / if from.id == to.id { 8 } else { 1 };
        let request = self.request(0..from.buffer.size(), most, (unit, unit));
        let len = request.1.unwrap_or(from.buffer.size().saturating_sub(request.0));
        let offset = self.request(0..to.buffer.size().saturating_sub(len), 0, (unit, unit)).0;
        self.copy_at(encoder, (&from, request), (&to, offset), unit)
    }

    /// Enough small copies for the scatter shader, some of which depend on each other.
    pub(super) fn copy_many(&mut self) {
        self.with_encoder(|model, encoder| {
            let roomy =
                |shadow: &Shadow| readable(shadow) && writable(shadow) && shadow.size() >= 1024;
            let pair = [model.suitable(roomy)?, model.suitable(roomy)?];
            for _ in 0..model.one_of(&[8, 8, 40, 100]) {
                let (reverse, len) =
                    (usize::from(model.rarely(8)), model.one_of(&[4, 16, 64, 300]));
                let (from, to) = (&pair[reverse], &pair[1 - reverse]);
                let [source, target] =
                    [from, to].map(|h| model.rng.u64(..=h.buffer.size() - len) & !3);
                if from.id != to.id || source.abs_diff(target) >= len {
                    let unit = if from.id == to.id { 1 } else { 4 };
                    model.copy_at(
                        encoder,
                        (from, Request(source, Some(len))),
                        (to, target),
                        unit,
                    )?;
                }
            }
            Some(())
        });
    }

    fn copy_at(
        &mut self,
        encoder: &mut Encoder,
        (from, request): (&Handle, Request),
        (to, offset): (&Handle, u64),
        unit: u64,
    ) -> Option<()> {
        let copy = if unit == 1 {
            CommandEncoder::copy_bytes
        } else {
            CommandEncoder::copy_buffer_to_buffer
        };
        let result =
            copy(&mut encoder.real, &from.buffer, request.0, &to.buffer, offset, request.1);
        let ranges = request.check(0..from.buffer.size(), (unit, unit)).and_then(|read| {
            let written = Request(offset, Some(read.end - read.start))
                .check(0..to.buffer.size(), (unit, unit))?;
            let disjoint = read.end <= written.start || written.end <= read.start;
            (from.id != to.id || unit == 1 && disjoint).then_some((read, written))
        });
        let usable = self.shadows[from.id].allows(Usages::COPY_SRC)
            && self.shadows[to.id].allows(Usages::COPY_DST);
        let (source, target) = (from.id, to.id);
        let call = format_args!("copy(#{source}, {request:?}, #{target}, {offset}, unit {unit})");
        self.judge_command(encoder, call, result, valid(usable && ranges.is_some()))?;
        let (read, written) = ranges?;
        encoder.script.add(to.id, written, Source::Buffer(from.id, read.start))
    }

    /// Declares a range of each of two buffers, and copies part of one to the other.
    fn record_raw(&mut self, encoder: &mut Encoder) -> Option<()> {
        let (from, to) = (self.pick(readable)?, self.pick(writable)?);
        let requests =
            [&from, &to].map(|handle| self.request(0..handle.buffer.size(), u64::MAX, (1, 1)));
        let read = requests[0].check(0..from.buffer.size(), (1, 1));
        let written = requests[1].check(0..to.buffer.size(), (1, 1));
        let ranges = read.zip(written);
        let (read, written) = ranges.clone().unwrap_or_default();
        let disjoint = from.id != to.id || read.end <= written.start || written.end <= read.start;
        let len =
            if disjoint { (read.end - read.start).min(written.end - written.start) } else { 0 };

        let declare = |buffer, access, request: Request| {
            BufferUse::new(buffer, vk::PipelineStageFlags2::TRANSFER, access)
                .range(request.bounds())
        };
        let mut uses = [
            declare(&from.buffer, Access::TRANSFER_READ, requests[0]),
            declare(&to.buffer, Access::TRANSFER_WRITE, requests[1]),
        ];
        if len == written.end - written.start && !self.rarely(3) {
            uses[1] = uses[1].overwrites();
        }
        let (source, target) = (from.buffer.raw(), to.buffer.raw());
        let region = [source.offset + read.start, target.offset + written.start, len];
        // SAFETY: the copy stays within the declared ranges, and covers one that it overwrites.
        let result = unsafe {
            encoder.real.record_raw(&uses, |recorder| {
                if len > 0 {
                    self.engine.copy(
                        recorder.command_buffer(),
                        source.handle,
                        target.handle,
                        &[region],
                    );
                }
            })
        };

        let (source, target) = (&self.shadows[from.id], &self.shadows[to.id]);
        let usable = source.allows(Usages::COPY_SRC)
            && (target.allows(Usages::COPY_DST) || target.allows(Usages::QUERY_RESOLVE));
        let verdict = valid(usable && ranges.is_some() && !source.destroyed && !target.destroyed);
        let (source, target) = (from.id, to.id);
        let call = format_args!("record_raw(#{source}, #{target}, {requests:?}, {len} bytes)");
        self.judge_command(encoder, call, result, verdict)?;
        encoder.script.add(
            to.id,
            written.start..written.start + len,
            Source::Buffer(from.id, read.start),
        )
    }

    fn annotate(&mut self, encoder: &mut Encoder) -> Option<()> {
        let (name, result, groups) = if encoder.groups > 0 || self.rarely(20) {
            ("pop", encoder.real.pop_debug_group(), encoder.groups.checked_sub(1))
        } else if self.rarely(2) {
            ("push", encoder.real.push_debug_group("group"), Some(encoder.groups + 1))
        } else {
            ("mark", encoder.real.insert_debug_marker("marker"), Some(encoder.groups))
        };
        self.judge_command(encoder, format_args!("{name}()"), result, valid(groups.is_some()))?;
        encoder.groups = groups?;
        Some(())
    }

    pub(super) fn finish(&mut self) {
        let slot = self.rng.usize(..ENCODERS);
        let Some(mut encoder) = self.encoders[slot].take() else { return };
        if !self.rarely(5) && encoder.groups > 0 {
            self.annotate(&mut encoder);
        }
        let verdict = encoder.validity.and(valid(encoder.groups == 0));
        let commands =
            self.judge(format_args!("finish(encoder {slot})"), encoder.real.finish(), verdict);
        self.finished.extend(commands.map(|commands| (commands, encoder.script)));
        if !self.rarely(3) {
            self.submit();
        }
    }

    pub(super) fn submit(&mut self) {
        let mut chosen = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            chosen.extend(self.index(self.finished.len()).map(|index| self.finished.remove(index)));
        }
        let (command_buffers, mut scripts): (Vec<_>, Vec<Script>) = chosen.into_iter().unzip();
        let uses: Vec<_> = scripts.iter().map(|script| &script.uses).collect();
        let verdict = valid(uses.iter().copied().flatten().all(|&id| self.shadows[id].available()));
        // The engine's batch goes somewhere among the commands.
        let engines =
            (verdict.is_ok() && self.rarely(2)).then(|| self.record_for_the_engine()).flatten();
        let place = self.rng.usize(..=scripts.len());
        let result = match self.earlier_work() {
            _ if engines.is_some() => {
                let handles = Vec::from_iter(engines.iter().map(|(commands, _)| *commands));
                let batch = [vk::SubmitInfo::default().command_buffers(&handles)];
                let mut steps = Vec::from_iter(command_buffers.into_iter().map(Step::Commands));
                steps.insert(place, Step::Raw(&batch));
                self.note(format_args!("with the engine's batch at {place}:"));
                // SAFETY: the batch uses shared buffers and frames that the model still holds.
                unsafe { self.gpu.queue.submit_frame(steps, vk::Fence::null()) }
            }
            // SAFETY: the semaphore is the device's, and that work has been submitted.
            Some((semaphore, value)) => unsafe {
                let options = SubmitOptions::new().wait(semaphore, value);
                self.gpu.queue.submit_with(command_buffers, &options)
            },
            None => self.gpu.queue.submit(command_buffers),
        };
        let Some(submission) = self.judge(format_args!("submit(using {uses:?})"), result, verdict)
        else {
            for (.., source) in scripts.into_iter().flat_map(|script| script.effects) {
                if let Source::Read(pending) = source {
                    self.judge(
                        format_args!("wait(refused read)"),
                        pending.wait(),
                        Err(ErrorKind::Abort),
                    );
                }
            }
            return;
        };
        self.submissions.push(submission);
        let later = scripts.split_off(place);
        self.play(scripts);
        engines.into_iter().for_each(|(_, work)| self.play_engine(work));
        self.play(later);
    }

    fn play(&mut self, scripts: Vec<Script>) {
        for (id, Range { start, end }, source) in
            scripts.into_iter().flat_map(|script| script.effects)
        {
            let bytes = match source {
                Source::Value(value) => value.to_ne_bytes().repeat((end - start) as usize / 4),
                Source::Data(data) => data.to_vec(),
                Source::Read(pending) => {
                    self.reads.push((pending, self.shadows[id].at(start, end - start).to_vec()));
                    continue;
                }
                Source::Buffer(from, offset) => self.shadows[from].at(offset, end - start).to_vec(),
            };
            self.shadows[id].at(start, end - start).copy_from_slice(&bytes);
        }
    }
}

impl Script {
    fn add(&mut self, id: usize, range: Range<u64>, source: Source) -> Option<()> {
        let read = if let Source::Buffer(from, _) = source { from } else { id };
        for id in [id, read] {
            if !self.uses.contains(&id) {
                self.uses.push(id);
            }
        }
        self.effects.push((id, range, source));
        Some(())
    }
}
