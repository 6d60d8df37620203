//! The warnings of kernels that come from other crates.

use std::{env, fs};

use cubekiln::{CubekilnRuntime, Runtime};

use crate::{assert_mentions, kernels::counted, run_alone};

#[test]
#[ignore = "a user's test of a kernel with a warning, which the next test runs"]
fn users_test() {
    env::set_current_dir(env::var("PROJECT").unwrap()).unwrap();
    let client = CubekilnRuntime::client(&Default::default());
    counted(&client).unwrap();
    counted(&client).unwrap();
}

#[test]
fn they_are_one_line_unless_the_crate_is_the_users_or_the_user_asks() {
    let run = |source: &str, setting: &str| {
        let project = tempfile::tempdir().unwrap();
        let lock = format!("[[package]]\nname = \"{}\"\n{source}", env!("CARGO_CRATE_NAME"));
        fs::write(project.path().join("Cargo.lock"), lock).unwrap();
        run_alone("third_party::users_test", &[("PROJECT", project.path().to_str().unwrap()), (setting, "1")])
    };
    let from_git = "source = \"git+https://example.com/kernels\"";
    let summary = "cubekiln: Kernels of other crates had warnings: 1 in `runtime`. CUBEKILN_VERBOSE=1 shows them.\n";
    assert_eq!(run(from_git, "CUBEKILN_STRICT").stderr, summary);
    for ended in [run("", "CUBEKILN_STRICT"), run(from_git, "CUBEKILN_VERBOSE")] {
        assert_mentions(&ended.stderr, &["ran, with warnings", "depend on the order"]);
        assert!(ended.passed && !ended.stderr.contains("other crates"));
    }
    assert!(!run(from_git, "CUBEKILN_PEDANTIC").passed);
}
