//! Profiles, and the tuner that goes by them.

use std::{sync::mpsc::Receiver, time::Duration};

use cubecl_core::{
    future::block_on,
    prelude::*,
    server::Handle,
    tune::{LocalTuner, Tunable, TunableSet},
};

use crate::{
    client,
    kernels::*,
    relay::{self, Request, forward},
};

fn relayed() -> (Client, Receiver<Request>) {
    let (url, requests) = relay::start(|_, request| forward(request));
    (client(|settings| settings.url = Some(url)), requests)
}

fn runs(requests: &Receiver<Request>) -> usize {
    requests.try_iter().filter(|request| request.path == "/v1/run").count()
}

fn cost(client: &Client, launch: impl FnOnce() + Send) -> Duration {
    let ((), profile) = client.profile(launch, "test").unwrap();
    block_on(profile.resolve()).unwrap().duration()
}

#[test]
fn a_profile_is_the_same_each_time_and_adds_up() {
    let client = client(|_| ());
    let values = upload(&client, &[1, 2]);
    let once = cost(&client, || launch_scale(&client, &values, 2));
    assert!(!once.is_zero());
    assert_eq!(cost(&client, || (3..6).for_each(|factor| launch_scale(&client, &values, factor))), 3 * once);
    assert_eq!(cost(&client, || ()), Duration::ZERO);
}

#[test]
fn a_timed_launch_is_run_again_only_if_its_result_could_differ() {
    let (client, requests) = relayed();
    let input = upload(&client, &[1, 2]);
    let doubled = |output: &Handle| {
        cost(&client, || launch_double(&client, &input, output));
        (download(&client, output).unwrap(), runs(&requests))
    };
    let output = upload(&client, &[7; 3]);
    assert_eq!(doubled(&output), (vec![2, 4, 7], 1));
    assert_eq!(doubled(&output), (vec![2, 4, 7], 0));
    assert_eq!(doubled(&upload(&client, &[7; 3])), (vec![2, 4, 7], 0));
    assert_eq!(doubled(&upload(&client, &[8; 3])), (vec![2, 4, 8], 1));
    for _ in 0..2 {
        cost(&client, || launch_scale(&client, &input, 3));
    }
    assert_eq!(doubled(&output), (vec![18, 36, 7], 3));
}

#[test]
fn the_tuner_runs_each_candidate_once_and_takes_the_one_with_the_least_work() {
    static TUNER: LocalTuner<String, String> = LocalTuner::new("cubekiln-test");
    let (client, requests) = relayed();
    let candidate = |factor: u32, launches: u32| {
        Tunable::new(&format!("{launches} times by {factor}"), move |client: Client| {
            let values = upload(&client, &[1]);
            (0..launches).for_each(|_| launch_scale(&client, &values, factor));
            Ok::<_, String>(Output(values))
        })
    };
    let id = "device".to_owned();
    let set = TUNER.init(&id, move || {
        let set = TunableSet::new(|_: &Client| "key".to_owned(), |_: &String, client: &Client| client.clone());
        set.with(candidate(2, 3)).with(candidate(5, 1)).with(candidate(7, 2))
    });
    let Output(values) = TUNER.execute(&id, &client, set, client.clone());
    assert_eq!((download(&client, &values), runs(&requests)), (Ok(vec![5]), 6));
}

struct Output(Handle);

impl cubecl_core::tune::AutotuneOutput for Output {}
