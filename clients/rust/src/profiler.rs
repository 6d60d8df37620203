//! Profiles by the launches' own cost, so that they do not depend on the host, the network or the service's load.

use std::{collections::HashMap, time::Duration};

use cubecl_common::profile::{Instant, ProfileDuration};
use cubecl_server::{
    server::{ProfileError, ProfilingToken, ServerError},
    timestamp_profiler::TimestampProfiler,
};

pub(crate) struct Profiler {
    /// It gives out the tokens and keeps each window's failure. Its times are not used.
    windows: TimestampProfiler,
    starts: HashMap<ProfilingToken, Instant>,
    /// Only launches move it.
    now: Instant,
}

impl Profiler {
    pub fn new() -> Self {
        Self { windows: TimestampProfiler::default(), starts: HashMap::new(), now: Instant::now() }
    }

    pub fn is_timing(&self) -> bool {
        !self.starts.is_empty()
    }

    pub fn start(&mut self) -> ProfilingToken {
        let token = self.windows.start();
        self.starts.insert(token, self.now);
        token
    }

    pub fn advance(&mut self, cost: Duration) {
        self.now += cost;
    }

    pub fn fail(&mut self, error: &ServerError) {
        self.windows.failure(error);
    }

    pub fn stop(&mut self, token: ProfilingToken) -> Result<ProfileDuration, ProfileError> {
        let start = self.starts.remove(&token).unwrap_or(self.now);
        self.windows.stop(token).map(|_| ProfileDuration::new_system_time(start, self.now))
    }
}
