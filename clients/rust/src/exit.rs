//! What is done as the process ends.

use std::{ffi::c_int, sync::Once};

use cubekiln_core::{log::Log, third_party};

use crate::unreported;

/// That of a panic, and so of a failed test.
const FAILURE: c_int = 101;

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(code: c_int) -> !;
}

pub(crate) fn install_handler() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| assert_eq!(atexit(sum_up), 0, "the C library has no room for an exit handler"));
}

extern "C" fn sum_up() {
    let failures = unreported::list();
    if let Some(summary) = third_party::summary() {
        Log::default().say(&summary);
    }
    if let Some(failures) = failures {
        Log::default().say(&failures);
        _exit(FAILURE);
    }
}
