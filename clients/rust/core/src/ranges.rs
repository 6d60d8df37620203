//! A set of bytes, kept as ranges.

use std::{collections::BTreeMap, ops::Range};

/// Each range's end, by its start. No two overlap or touch.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.remove(range.clone());
        let end = self.0.remove(&range.end).unwrap_or(range.end);
        let before = self.0.range(..range.start).next_back().filter(|(_, end)| **end == range.start);
        self.0.insert(before.map_or(range.start, |(start, _)| *start), end);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        for hit in self.meeting(&range) {
            self.0.remove(&hit.start);
            let remains = [hit.start..range.start, range.end..hit.end];
            self.0.extend(remains.into_iter().filter(|part| !part.is_empty()).map(|part| (part.start, part.end)));
        }
    }

    /// The parts inside `window`, counted from its start.
    pub fn within(&self, window: Range<u64>) -> Vec<[u64; 2]> {
        let inside = |at: u64| at.clamp(window.start, window.end) - window.start;
        self.meeting(&window).into_iter().map(|hit| [inside(hit.start), inside(hit.end)]).collect()
    }

    fn meeting(&self, window: &Range<u64>) -> Vec<Range<u64>> {
        let backwards = self.0.range(..window.end).rev().map(|(start, end)| *start..*end);
        let mut hits: Vec<_> = backwards.take_while(|hit| !window.is_empty() && hit.end > window.start).collect();
        hits.reverse();
        hits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_what_a_flag_for_each_byte_would() {
        let mut state = 1u64;
        let mut draw = |below: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % below
        };
        let mut ranges = Ranges::default();
        let mut flags = [false; 48];
        for _ in 0..5000 {
            let start = draw(40);
            let end = start + draw(8);
            let is_inserted = draw(2) == 0;
            flags[start as usize..end as usize].fill(is_inserted);
            if is_inserted {
                ranges.insert(start..end)
            } else {
                ranges.remove(start..end)
            }

            let window = draw(24)..24 + draw(24);
            let mut expected = Vec::new();
            let mut at = 0;
            for run in flags[window.start as usize..window.end as usize].chunk_by(|a, b| a == b) {
                expected.extend(run[0].then_some([at, at + run.len() as u64]));
                at += run.len() as u64;
            }
            assert_eq!(ranges.within(window), expected);
        }
    }
}
