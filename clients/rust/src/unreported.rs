//! The failed launches that no read or sync ever reported, which fail the process as it ends.

use std::{
    cell::Cell,
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use cubecl_common::device::DeviceId;
use cubecl_server::{client::Client, server::ServerError};

use crate::CubekilnServer;

static DEVICES: Mutex<Vec<(DeviceId, Unreported)>> = Mutex::new(Vec::new());

thread_local! {
    pub(crate) static IS_DEVICE_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// One device's failures. Launches that fail in the same words count as one.
#[derive(Clone, Default)]
pub(crate) struct Unreported(Arc<Mutex<Failures>>);

#[derive(Default)]
struct Failures {
    /// Each error's text, and its summary for the list.
    raised: Vec<(String, String)>,
    reported: HashSet<String>,
}

impl Unreported {
    pub fn watch(device: DeviceId) -> Self {
        let unreported = Self::default();
        lock(&DEVICES).push((device, unreported.clone()));
        unreported
    }

    pub fn add(&self, error: &ServerError, summary: String) {
        let text = error.to_string();
        let raised = &mut lock(&self.0).raised;
        if raised.iter().all(|(earlier, _)| *earlier != text) {
            raised.push((text, summary));
        }
    }

    pub fn mark_reported(&self, error: &ServerError) {
        match error {
            ServerError::Several { errors, .. } => errors.iter().for_each(|each| self.mark_reported(each)),
            ServerError::Unwritten { root, .. } => self.mark_reported(root),
            root => drop(lock(&self.0).reported.insert(root.to_string())),
        }
    }

    fn summaries(&self) -> Vec<String> {
        let Failures { raised, reported } = &*lock(&self.0);
        raised.iter().filter(|(text, _)| !reported.contains(text)).map(|(_, summary)| summary.clone()).collect()
    }
}

/// For the exit handler. None if there are none.
pub(crate) fn list() -> Option<String> {
    // A panic hook may end the process from a device's thread, which would then wait for itself.
    if !IS_DEVICE_THREAD.get() && !lock(&DEVICES).is_empty() {
        // This thread's locals are gone by now, and CubeCL needs its own.
        let _ = thread::Builder::new().spawn(run_queued_launches).map(thread::JoinHandle::join);
    }
    let summaries: Vec<_> = lock(&DEVICES).iter().flat_map(|(_, unreported)| unreported.summaries()).collect();
    let heading = "The process fails, because no read or sync reported these launches:";
    let remedy = "Mend them, or expect their errors from a read or a sync. CUBEKILN_STRICT=0 turns this off.";
    (!summaries.is_empty()).then(|| format!("{heading}\n\n{}\n\n{remedy}", summaries.join("\n\n")))
}

/// CubeCL holds launches back until something waits for the device, so a program's last ones have yet to run.
fn run_queued_launches() {
    let devices: Vec<_> = lock(&DEVICES).iter().map(|(device, _)| *device).collect();
    for device in devices {
        let _ = Client::load::<CubekilnServer>(device).flush();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
