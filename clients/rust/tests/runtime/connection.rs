//! What goes over the wire, and what a client does when the service fails it.

use std::{net::TcpListener, sync::mpsc::Receiver, time::Duration};

use cubecl_core::prelude::*;
use serde_json::{Value, json};

use crate::{
    assert_mentions, client,
    kernels::*,
    relay::{self, Request, Response, forward, forward_and_edit, pass_on, paths, response},
};

/// A client that goes through a relay, and the requests that it makes.
fn relayed(answer: fn(usize, &Request) -> Response) -> (Client, Receiver<Request>) {
    let (url, requests) = relay::start(answer);
    (client(|settings| (settings.url, settings.token) = (Some(url), Some("sesame".into()))), requests)
}

/// The same, with this much time for its retries.
fn retrying(
    retry_for: Duration,
    answer: impl Fn(usize, &Request) -> Response + Send + 'static,
) -> (Client, Receiver<Request>) {
    let (url, requests) = relay::start(answer);
    (client(|settings| (settings.url, settings.retry_for) = (Some(url), retry_for)), requests)
}

/// The result of two launches of one kernel.
fn scale_twice(client: &Client) -> Result<Vec<u32>, String> {
    let values = upload(client, &[1, 2]);
    launch_scale(client, &values, 2);
    launch_scale(client, &values, 3);
    download(client, &values)
}

fn which_have_the_kernel(requests: &Receiver<Request>) -> Vec<bool> {
    requests.try_iter().map(|request| request.body.get("kernel").is_some()).collect()
}

#[test]
fn a_kernel_is_sent_once_and_the_token_always() {
    let (client, requests) = relayed(|_, request| {
        assert_eq!(request.authorization.as_deref(), Some("Bearer sesame"));
        forward(request)
    });
    assert_eq!(scale_twice(&client), Ok(vec![6, 12]));
    assert_eq!(which_have_the_kernel(&requests), [false, true, false, false]);
}

#[test]
fn a_kernel_goes_compressed_and_a_service_that_has_it_gets_only_a_hash() {
    let (first, requests) = relayed(|_, request| forward(request));
    scale_twice(&first).unwrap();
    let compile = requests.try_iter().find(|request| request.path == "/v1/compile").unwrap();
    assert!(compile.bytes_on_the_wire < compile.body.to_string().len() / 2);

    let (second, requests) = relayed(|_, request| pass_on(request, |_| ()));
    assert_eq!(scale_twice(&second), Ok(vec![6, 12]));
    assert_eq!(paths(&requests), ["/v1/compile/HASH", "/v1/run", "/v1/run"]);
}

#[test]
fn a_buffer_that_was_never_written_is_not_sent() {
    let (client, requests) = relayed(|_, request| forward(request));
    let output = client.empty(size_of::<[u32; 1024]>());
    launch_double(&client, &upload(&client, &[1, 2]), &output);
    assert_eq!(download(&client, &output).unwrap()[..3], [2, 4, 0]);
    assert_eq!(requests.try_iter().last().unwrap().attachment.unwrap(), u32::as_bytes(&[1, 2]));
}

#[test]
fn buffers_past_the_services_limit_get_an_error_that_names_it() {
    let client = client(|_| ());
    let output = client.empty(4);
    launch_double(&client, &client.empty(256 << 20), &output);
    let error = download(&client, &output).unwrap_err();
    assert_mentions(&error, &["its buffers take 257 MB", "may take 256 MB", "--run-buffers-mb"]);
    assert!(!error.contains("compilation"), "{error}");
}

#[test]
fn a_kernel_that_the_service_has_dropped_is_sent_again() {
    let (client, requests) = relayed(|nth, request| {
        let mut request = request.clone();
        if nth == 2 {
            request.body["key"] = "0".repeat(request.body["key"].as_str().unwrap().len()).into();
        }
        forward(&request)
    });
    assert_eq!(scale_twice(&client), Ok(vec![6, 12]));
    assert_eq!(which_have_the_kernel(&requests), [false, true, false, true, false]);
}

#[test]
fn a_service_that_is_busy_or_restarting_is_asked_again() {
    let (client, _requests) = relayed(|nth, request| match nth {
        0 => Response::new(),
        2 => response(502, "", "<html>"),
        4 => response(429, "Retry-After: 1\r\n", "{}"),
        _ => forward(request),
    });
    assert_eq!(scale_twice(&client), Ok(vec![6, 12]));
}

#[test]
fn an_outage_is_waited_out_once_and_then_named() {
    for status in [502, 503, 504] {
        let (client, requests) = retrying(Duration::from_millis(50), move |nth, request| match nth {
            0..3 => response(status, "", "<html>"),
            _ => forward(request),
        });
        let cause = scale_twice(&client).unwrap_err();
        assert_mentions(&cause, &[&format!("answered {status} "), "0.05 s", "CUBEKILN_RETRY_SECONDS"]);
        assert_eq!(paths(&requests), ["/v1/compile/HASH", "/v1/compile/HASH", "/healthz"]);
        assert_eq!(scale_twice(&client), Ok(vec![6, 12]));
    }
}

#[test]
fn a_service_that_hangs_is_given_up_on() {
    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", never_answers.local_addr().unwrap());
    let client = client(|settings| (settings.url, settings.timeout) = (Some(url), Duration::from_millis(200)));
    assert_mentions(&scale_twice(&client).unwrap_err(), &["did not answer in 0.2 s", "CUBEKILN_TIMEOUT_SECONDS"]);
}

#[test]
fn a_failed_call_names_its_cause() {
    let cause = |answer: Response| scale_twice(&retrying(Duration::ZERO, move |_, _| answer.clone()).0).unwrap_err();
    let problem = r#"{"detail": "Ours.", "diagnostics": []}"#;
    assert_mentions(&cause(Response::new()), &["`scale_", "http://127.0.0.1:", "cannot be reached"]);
    assert_mentions(&cause(response(200, "", "<html>")), &["200", "not as cubekiln does"]);
    assert_mentions(&cause(response(413, "", "<html>")), &["answered 413 Payload Too Large."]);
    assert_mentions(&cause(response(401, "", "<html>")), &["CUBEKILN_TOKEN"]);
    assert_mentions(&cause(response(500, "", problem)), &["500 Internal Server Error: Ours."]);
}

/// Adds a field to each object and a name to each list of names, and renames each value of an enum but `status`.
fn as_from_a_newer_service(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(as_from_a_newer_service);
            for name in ["action", "cache", "code", "device", "kind", "severity"] {
                fields.entry(name).and_modify(|value| *value = "novelty".into());
            }
            fields.insert("novelty".into(), json!([{}]));
        }
        Value::Array(names) if names.first().is_some_and(Value::is_string) => names.push("novelty".into()),
        Value::Array(items) => items.iter_mut().for_each(as_from_a_newer_service),
        _ => {}
    }
}

#[test]
fn unknown_names_are_passed_over_and_hide_no_failure() {
    let (client, _) = relayed(|_, request| forward_and_edit(request, as_from_a_newer_service));
    assert_eq!(scale_twice(&client), Ok(vec![6, 12]));
    assert_mentions(&download(&client, &launch_reverse(&client, false)).unwrap_err(), &["novelty", "races with"]);

    let (client, _) = relayed(|_, request| forward_and_edit(request, |answer| answer["status"] = "novelty".into()));
    assert_mentions(&scale_twice(&client).unwrap_err(), &["did not finish: novelty"]);

    let (client, _) = relayed(|_, request| {
        let mut request = request.clone();
        request.body["target"] = "sm_1".into();
        forward_and_edit(&request, as_from_a_newer_service)
    });
    assert_mentions(&scale_twice(&client).unwrap_err(), &["was refused", "novelty: There is no target"]);
}
