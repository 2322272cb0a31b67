//! What a script must leave behind, worked out on plain vectors.

use std::collections::VecDeque;

use crate::script::{Script, Span, Step, initial_bytes, pieces};

pub(crate) struct Model {
    pub(crate) buffers: Vec<Vec<u8>>,
    /// What the round reads.
    pub(crate) output: Vec<u8>,
    uncollected: VecDeque<Vec<u8>>,
}

impl Model {
    /// The state before the first round.
    pub(crate) fn new(sizes: &[u32]) -> Self {
        let buffers = sizes.iter().map(|&size| vec![0; size as usize]).collect();
        let mut model = Self { buffers, output: Vec::new(), uncollected: VecDeque::new() };
        for piece in pieces(sizes) {
            model.at(piece).copy_from_slice(&initial_bytes(piece));
        }
        model
    }

    /// Plays a last round, which writes from `data`.
    pub(crate) fn play(&mut self, script: &Script, data: &[u8]) {
        self.output.clear();
        for step in script.prepare.iter().chain(&script.round).chain(&script.last) {
            self.apply(step, data);
        }
    }

    fn at(&mut self, span: Span) -> &mut [u8] {
        &mut self.buffers[span.buffer][span.range()]
    }

    fn apply(&mut self, step: &Step, data: &[u8]) {
        match step {
            Step::Write(_) | Step::WriteOnThreads(_) => {
                step.writes().for_each(|write| self.at(write.to).copy_from_slice(write.bytes(data)))
            }
            Step::Copy(source, copies) => {
                let source = self.buffers[*source].clone();
                copies.iter().for_each(|copy| self.at(copy.to).copy_from_slice(copy.bytes(&source)))
            }
            Step::Clear(spans) => spans.iter().for_each(|&span| self.at(span).fill(0)),
            Step::Renew(buffer) => self.buffers[*buffer].fill(0),
            Step::Read(span) => self.output.extend(&self.buffers[span.buffer][span.range()]),
            Step::ReadMany(spans) => {
                spans.iter().for_each(|&span| self.apply(&Step::Read(span), data))
            }
            Step::SubmitAndRead(span) => {
                self.uncollected.push_back(self.buffers[span.buffer][span.range()].to_vec())
            }
            Step::Collect(_) => {
                self.output.extend(self.uncollected.pop_front().unwrap_or_default())
            }
            Step::CreateAndDrop(_) | Step::Submit | Step::Wait => {}
        }
    }
}
