//! Where the back ends get a kernel's code. `outdated.bundle` is what version 0.1.0 made of `kernel()`.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use cubekiln::{KernelCache, Settings, Target};
use cubekiln_core::{
    CodeKind,
    kernel::Kernel,
    supplier::{Order, Supplier},
};
use serde_json::json;

use crate::{
    assert_mentions,
    relay::{self, Request, forward_and_edit, paths, response},
    run_alone,
};

const OUTDATED_BUNDLE: &[u8] = include_bytes!("outdated.bundle");

fn kernel() -> Kernel {
    serde_json::from_str(include_str!("../../../../examples/kernels/saxpy_cubecl_0_12.json")).unwrap()
}

/// The kernel's PTX.
fn supply(supplier: &Supplier) -> Option<String> {
    let kernel = &kernel();
    let order =
        Order { name: kernel.entry(), kernel, located: &|| None, target: Target::default(), asked: Instant::now() };
    Some(String::from_utf8(supplier.supply(&order).ok()?.bytes).unwrap())
}

/// A program that starts with this cache.
fn start(cache: &Path, url: Option<&str>) -> Supplier {
    let mut settings = Settings::default();
    settings.url = url.map(str::to_owned);
    settings.retry_for = Duration::ZERO;
    settings.kernel_cache = KernelCache::In(cache.into());
    Supplier::new(settings, CodeKind::Ptx).unwrap()
}

/// The service as if its compiler had this fingerprint, which is also all the code that it makes.
fn service_with(compiler: &'static str) -> (String, Receiver<Request>) {
    relay::start(move |_, request| {
        forward_and_edit(request, |answer| {
            assert!(answer["compiler"].is_string());
            answer["compiler"] = compiler.into();
            answer["ptx"] = compiler.into();
        })
    })
}

#[test]
fn the_cache_serves_until_the_compiler_changes_and_one_request_at_start_finds_that() {
    let cache = tempfile::tempdir().unwrap();
    let [(old, old_requests), (new, new_requests)] = ["old", "new"].map(service_with);
    assert_eq!(supply(&start(cache.path(), Some(&old))).unwrap(), "old");
    assert_eq!(paths(&old_requests), ["/v1/compile/HASH", "/v1/compile"]);

    let warm = start(cache.path(), Some(&old));
    let old_tag = warm.code_tag();
    assert_eq!([supply(&warm).unwrap(), supply(&warm).unwrap()], ["old", "old"]);
    assert_eq!(paths(&old_requests), ["/v1/versions"]);

    let upgraded = start(cache.path(), Some(&new));
    assert_eq!(supply(&upgraded).unwrap(), "new");
    assert_eq!(paths(&new_requests), ["/v1/versions", "/v1/compile/HASH", "/v1/compile"]);
    assert_ne!(upgraded.code_tag(), old_tag);
    assert_eq!(start(cache.path(), Some(&old)).code_tag(), old_tag);
    assert_eq!(supply(&start(cache.path(), None)).unwrap(), "new");
}

#[test]
fn the_cache_serves_while_the_service_is_down() {
    let cache = tempfile::tempdir().unwrap();
    supply(&start(cache.path(), Some(&service_with("old").0))).unwrap();

    let (down, requests) = relay::start(|_, _| response(502, "", ""));
    assert_eq!(supply(&start(cache.path(), Some(&down))).unwrap(), "old");
    assert_eq!(paths(&requests), ["/v1/versions"]);

    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let hung = format!("http://{}", never_answers.local_addr().unwrap());
    assert_eq!(supply(&start(cache.path(), Some(&hung))).unwrap(), "old");
}

#[test]
fn code_that_names_no_compiler_is_neither_taken_from_the_cache_nor_put_there() {
    let cache = tempfile::tempdir().unwrap();
    let entries = || Vec::from_iter(fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().path()));
    let (nameless, _) = relay::start(|_, request| forward_and_edit(request, |answer| answer["compiler"] = json!(null)));
    supply(&start(cache.path(), Some(&nameless))).unwrap();
    assert!(entries().is_empty());

    // An entry is a bundle of one kernel.
    let (url, _) = service_with("new");
    supply(&start(cache.path(), Some(&url))).unwrap();
    fs::write(&entries()[0], OUTDATED_BUNDLE).unwrap();
    assert_eq!(supply(&start(cache.path(), None)), None);
    assert_eq!(supply(&start(cache.path(), Some(&url))).unwrap(), "new");
}

#[test]
#[ignore = "a user's program, which the next test runs"]
fn users_program() {
    let settings = Settings::from_env().unwrap();
    if settings.bundle.is_none() {
        cubekiln_core::embed_bundle(OUTDATED_BUNDLE).unwrap();
    }
    let supplier = Supplier::new(settings, CodeKind::Ptx).unwrap();
    for _ in 0..2 {
        assert_mentions(&supply(&supplier).unwrap(), &[&format!(".entry {}(", kernel().entry())]);
    }
}

#[test]
fn an_outdated_bundle_loads_and_says_once_that_it_should_be_rebuilt() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, OUTDATED_BUNDLE).unwrap();
    for (bundle, name) in [(file.path().to_str().unwrap(), "The bundle /"), ("", "The embedded bundle")] {
        let variables = [("CUBEKILN_BUNDLE", bundle), ("CUBEKILN_URL", ""), ("CUBEKILN_KERNEL_CACHE", "off")];
        let ended = run_alone("supplier::users_program", &variables);
        assert!(ended.passed, "{}", ended.stdout);
        assert_eq!(ended.stderr.lines().count(), 1, "{}", ended.stderr);
        assert_mentions(&ended.stderr, &[name, "may hold wrong code", "Rebuild"]);
    }
}
