//! Standard error, where each message goes once however often its launch repeats.

use std::{
    collections::HashSet,
    io::{self, Write},
    sync::{Mutex, PoisonError},
};

#[derive(Default)]
pub struct Log {
    said: Mutex<HashSet<String>>,
}

impl Log {
    pub fn say(&self, message: &str) {
        if self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned()) {
            // `eprintln!`, and so any test logger, would file this under whichever test started the device's thread.
            let _ = io::stderr().write_all(format!("cubekiln: {message}\n").as_bytes());
        }
    }
}
