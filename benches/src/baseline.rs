//! Compares a run with an earlier `--json` file. Counters may not grow at all, and speed-ups may
//! fall by the tolerance. What only one of the two holds is not compared.

use anyhow::{Result, ensure};

use crate::name;
use crate::report::{Counters, Report, Row, figure};
use crate::sides::{Peer, Side};

pub(crate) struct Baseline(pub(crate) Report);

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) counters: usize,
    pub(crate) speed_ups: usize,
    pub(crate) regressions: Vec<String>,
    /// The workloads and scenarios that ran and had nothing to be compared with.
    pub(crate) unchecked: Vec<String>,
}

impl Baseline {
    /// # Errors
    ///
    /// Nothing could be compared. A gate must not pass for that reason.
    pub(crate) fn judge(&self, run: &Report, tolerance_percent: u8) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        for row in &run.rows {
            let compared = verdict.counters + verdict.speed_ups;
            if let Some(old) = self.0.rows.iter().find(|old| old.workload == row.workload) {
                for &side in Side::VKBUF {
                    verdict.compare(old, row, side, tolerance_percent);
                }
            }
            if compared == verdict.counters + verdict.speed_ups {
                verdict.unchecked.push(name(row.workload));
            }
        }
        for new in &run.engine {
            let (compared, place) = (verdict.counters, name(new.scenario));
            if let Some(old) = self.0.engine.iter().find(|old| old.scenario == new.scenario) {
                verdict.compare_counters(&old.counters, &new.counters, &place);
            }
            if compared == verdict.counters {
                verdict.unchecked.push(place);
            }
        }
        ensure!(
            verdict.counters + verdict.speed_ups > 0,
            "the baseline has no counter or speed-up for what has run"
        );
        Ok(verdict)
    }
}

impl Verdict {
    fn compare_counters(&mut self, old: &Counters, new: &Counters, place: &str) {
        for (counter, now) in new {
            let Some(was) = old.get(counter) else { continue };
            self.counters += 1;
            if now > was {
                self.regressions.push(format!("{place}: {counter} grew from {was} to {now}"));
            }
        }
    }

    fn compare(&mut self, old: &Row, new: &Row, side: Side, tolerance_percent: u8) {
        let place = format!("{}, {}", name(new.workload), name(side));
        if let (Some(old), Some(new)) = (old.counters.get(&side), new.counters.get(&side)) {
            self.compare_counters(old, new, &place);
        }
        for peer in Peer::ALL {
            let (Some(was), Some(now)) = (old.speed_up(side, peer), new.speed_up(side, peer))
            else {
                continue;
            };
            self.speed_ups += 1;
            if now * 100.0 < was * f64::from(100 - tolerance_percent) {
                let (was, now) = (figure(was), figure(now));
                self.regressions.push(format!(
                    "{place}: the speed-up fell from {was}× to {now}×, by over {tolerance_percent}% \
                     (against {})",
                    peer.description()
                ));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(rows: &str) -> String {
        format!(r#"{{"device": "GPU", "driver": "1", "rows": [{rows}]}}"#)
    }

    fn frame(staged: f64, submits: u64) -> String {
        let counters = format!(r#"{{"staged": {{"submits": {submits}}}}}"#);
        format!(
            r#"{{"workload": "frame", "staged": {staged}, "wgpu": 100, "counters": {counters}}}"#
        )
    }

    fn judge(old: &str, new: &str) -> Result<Verdict> {
        Baseline(Report::parse(&file(old))?).judge(&Report::parse(&file(new))?, 20)
    }

    #[test]
    fn a_counter_may_fall_but_not_grow() {
        let regressions = |now| judge(&frame(10.0, 3), &frame(10.0, now)).unwrap().regressions;
        assert!(regressions(2).is_empty() && regressions(3).is_empty());
        assert_eq!(regressions(4), ["frame, staged: submits grew from 3 to 4"]);
    }

    #[test]
    fn a_scenarios_counter_may_not_grow_either() {
        let report = |submits| {
            let row =
                format!(r#"{{"scenario": "stream_16m", "counters": {{"submits": {submits}}}}}"#);
            Report::parse(&file("").replace("[]", &format!(r#"[], "engine": [{row}]"#))).unwrap()
        };
        let regressions = |now| Baseline(report(2)).judge(&report(now), 0).unwrap().regressions;
        assert!(regressions(2).is_empty());
        assert_eq!(regressions(3), ["stream_16m: submits grew from 2 to 3"]);
    }

    #[test]
    fn a_speed_up_may_fall_by_the_tolerance_and_no_more() {
        let regressions = |now| judge(&frame(10.0, 3), &frame(now, 3)).unwrap().regressions;
        assert!(regressions(1.0).is_empty() && regressions(12.5).is_empty());
        let message = "frame, staged: the speed-up fell from 10.0× to 7.94×, by over 20% \
                       (against wgpu, call for call)";
        assert_eq!(regressions(12.6), [message]);
    }

    #[test]
    fn a_speed_up_over_the_batched_side_is_judged_too() {
        let row = |time| format!(r#"{{"workload": "frame", "staged": 10, "batched": {time}}}"#);
        let [regression] = &judge(&row(10), &row(5)).unwrap().regressions[..] else { panic!() };
        assert!(regression.contains("from 1.00× to 0.50×") && regression.contains("batched"));
    }

    #[test]
    fn what_is_not_compared_is_named_and_comparing_nothing_is_an_error() {
        let read = r#"{"workload": "read_4b", "staged": 1, "wgpu": 2}"#;
        let verdict = judge(&frame(10.0, 3), &format!("{read}, {}", frame(10.0, 3))).unwrap();
        assert_eq!((verdict.counters, verdict.speed_ups), (1, 1));
        assert_eq!(verdict.unchecked, ["read_4b"]);
        assert!(judge(&frame(10.0, 3), read).is_err());
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let text = format!("\u{feff}{}\r\n", file(&frame(10.0, 3)).replace(", ", ",\r\n"));
        let row = &Report::parse(&text).unwrap().rows[0];
        assert_eq!(row.speed_up(Side::Staged, Peer::CallForCall), Some(10.0));
    }

    #[test]
    fn a_bad_baseline_is_refused_with_its_cause() {
        let row = frame(10.0, 3);
        for (text, cause) in [
            (String::new(), "EOF while parsing"),
            ("7".into(), "an object with device, driver and rows"),
            (file(""), "it has no rows"),
            (file(&format!("{row}, {row}")), "frame has two rows"),
            (file(&frame(0.0, 3)), "in the row frame: a time is 0"),
            (file(&row.replace("frame", "fame")), "unknown variant `fame`"),
            (file(&row.replace("submits", "sumbits")), "no counter \"sumbits\""),
            (file(&row.replace(r#"{"staged"#, r#"{"floor"#)), "vulkan has no counters"),
            (file(&row.replace("100", r#""100""#)), "expected f64 at line 1"),
        ] {
            let error = format!("{:#}", Report::parse(&text).expect_err(cause));
            assert!(error.contains(cause), "{error}");
        }
    }
}
