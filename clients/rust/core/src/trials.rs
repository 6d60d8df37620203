//! The results of launches that were timed. Autotuning repeats each, and the simulator would give the same again.

use std::{collections::VecDeque, sync::Arc};

use crate::{answers::Run, launch::Launch};

const MOST_TRIALS: usize = 256;
const MOST_BYTES: usize = 256 << 20;

/// The oldest first.
#[derive(Default)]
pub struct Trials(VecDeque<Trial>);

struct Trial {
    key: String,
    launches: Vec<blake3::Hash>,
    run: Arc<Run>,
}

impl Trials {
    /// Each of `launches` of the kernel with this key must give `run`.
    pub fn remember<'a>(&mut self, key: &str, launches: impl IntoIterator<Item = &'a Launch>, run: Arc<Run>) {
        self.0.push_back(Trial { key: key.into(), launches: launches.into_iter().map(Launch::hash).collect(), run });
        while self.0.len() > MOST_TRIALS || (self.0.len() > 1 && self.bytes() > MOST_BYTES) {
            self.0.pop_front();
        }
    }

    pub fn recall(&self, key: &str, launch: &Launch) -> Option<Arc<Run>> {
        let mut of_the_kernel = self.0.iter().filter(|trial| trial.key == key).peekable();
        let hash = of_the_kernel.peek().map(|_| launch.hash())?;
        of_the_kernel.find(|trial| trial.launches.contains(&hash)).map(|trial| trial.run.clone())
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|trial| trial.run.body.len()).sum()
    }
}
