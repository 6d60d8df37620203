//! Writes kernels and launches as files for the `cubekiln` command.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{self, Path},
    process,
    sync::atomic::{AtomicU64, Ordering},
};

use serde::Serialize;

use crate::{Settings, kernel::Kernel, launch::Launch};

/// Leaves room for an extension in the 255 bytes that file systems allow.
const MAX_STEM_CHARS: usize = 200;
/// A folder of their own keeps each kernel's name to one launch, for `cubekiln check` and for patterns in a shell.
const FAILED_LAUNCHES: &str = "failed";

pub fn kernel(folder: &Path, name: &str, kernel: &Kernel) -> Result<(), String> {
    save(folder, name, "json", kernel)
}

/// A launch is JSON too, but `cubekiln compile` takes every `.json` file in a folder for a kernel.
pub fn launch(folder: &Path, name: &str, launch: &Launch) -> Result<(), String> {
    save(folder, name, "launch", &launch.as_file())
}

/// Keeps a launch of an exported kernel under a name that no other has, and gives the command that replays it.
pub fn failed_launch(
    folder: &Path,
    name: &str,
    launch: &Launch,
    settings: &Settings,
    check_overlap: bool,
) -> Result<String, String> {
    let folder = path::absolute(folder).unwrap_or_else(|_| folder.into());
    let extension = format!("{}.launch", &launch.hash().to_hex()[..8]);
    save(&folder.join(FAILED_LAUNCHES), name, &extension, &launch.as_file())?;
    let stem = stem(name);
    let files = [folder.join(format!("{stem}.json")), folder.join(FAILED_LAUNCHES).join(format!("{stem}.{extension}"))];
    let mut words = Vec::from(files.map(|file| file.display().to_string()));
    words.extend(settings.run_flags());
    words.extend(check_overlap.then(|| "--check-overlap".into()));
    Ok(format!("cubekiln run {}", Vec::from_iter(words.iter().map(|word| for_a_shell(word))).join(" ")))
}

fn for_a_shell(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The name of a kernel's files, less their extensions.
pub fn stem(name: &str) -> String {
    let stem = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    // The end of a name is its hash, so that is the part to keep.
    stem[stem.len().saturating_sub(MAX_STEM_CHARS)..].to_owned()
}

fn save(folder: &Path, name: &str, extension: &str, content: &impl Serialize) -> Result<(), String> {
    let write = || {
        let text = serde_json::to_string_pretty(content)? + "\n";
        fs::create_dir_all(folder)?;
        write_whole(folder, &format!("{}.{extension}", stem(name)), text.as_bytes(), |path| File::create(path))
    };
    write().map_err(|error| format!("Kernel `{name}` cannot be exported to {}: {error}.", folder.display()))
}

/// No reader sees a part of the file, though several threads and processes may write it at once.
pub(crate) fn write_whole(
    folder: &Path,
    file: &str,
    content: &[u8],
    create: impl Fn(&Path) -> io::Result<File>,
) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = folder.join(format!(".{file}.{}.{}", process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
    create(&draft)?.write_all(content)?;
    fs::rename(draft, folder.join(file))
}
