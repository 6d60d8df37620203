//! Kernels and launches as files.

use std::{fs, path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use cubecl_core::prelude::*;
use serde_json::Value;

use crate::{assert_mentions, call, client, kernels::*, service_url};

/// The contents of the files whose names have this start and end.
fn files(folder: &Path, start: &str, end: &str) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = names.filter(|name| name.starts_with(start) && name.ends_with(end));
    names.map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect()
}

#[test]
fn with_no_service_each_kernel_is_written_with_its_first_launch_and_nothing_runs() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("new/kernels");
    let client = client(|settings| (settings.url, settings.export) = (None, Some(folder.clone())));
    let values = upload(&client, &[1, 2, 3]);
    launch_scale(&client, &values, 5);
    launch_scale(&client, &values, 7);
    launch_reverse(&client, true);
    launch_reverse(&client, false);
    assert_eq!(download(&client, &values), Ok(vec![1, 2, 3]));

    assert_eq!(files(&folder, "", "").len(), 6);
    assert_eq!(files(&folder, "reverse_", ".json").len(), 2);
    let [kernel, launch] = [".json", ".launch"].map(|end| files(&folder, "scale_", end).remove(0));
    let (_, answer) = call("/v1/run", Some(format!(r#"{{"kernel": {kernel}, "launch": {launch}}}"#).as_bytes()));
    let answer: Value = serde_json::from_slice(&answer).unwrap();
    assert_eq!(answer["buffers"][0]["data"], BASE64.encode(u32::as_bytes(&[5, 10, 15])), "{answer}");
}

#[test]
fn a_later_launch_that_fails_is_kept_too_and_the_command_in_its_message_replays_it() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("a user's kernels");
    let client = client(|settings| {
        (settings.export, settings.validate) = (Some(folder.clone()), true);
        settings.options.insert("fma".into(), false.into());
    });
    let double = |items: &[u32]| {
        let output = upload(&client, &[0; 2]);
        launch_double(&client, &upload(&client, items), &output);
        download(&client, &output)
    };
    double(&[1, 2]).unwrap();
    let report = double(&[1, 2, 3]).unwrap_err();
    double(&[4, 5, 6]).unwrap_err();
    assert_eq!(
        [folder.clone(), folder.join("failed")].map(|folder| files(&folder, "double_", ".launch").len()),
        [1, 1]
    );

    let command = report.lines().find_map(|line| line.strip_prefix("  To replay this launch: ")).expect(&report);
    let replay = Command::new("sh").args(["-c", command]).env("CUBEKILN_SERVER", service_url()).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&replay.stderr), &["out-of-bounds"]);
    assert_mentions(&String::from_utf8_lossy(&replay.stdout), &["[1, 2, 3]"]);
    assert_eq!(replay.status.code(), Some(1));
}

#[test]
fn a_folder_that_cannot_be_written_fails_the_launch() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let client = client(|settings| settings.export = Some(file.path().into()));
    assert_mentions(&download(&client, &launch_reverse(&client, true)).unwrap_err(), &["cannot be exported"]);
}
