//! A kernel in the service's form, and what identifies it from one build of a program to the next.

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// CubeCL ends a kernel's name with a hash that changes from build to build. This takes its place. The service gives
/// such a kernel's function exactly this name, so the real name, being as long, can be written over it in the cubin.
const BLANK_HASH: &str = "_00000000";
const FUNCTION: &str = "builtin.func @";
const LOCATIONS_AND_NAMES: &str = "\noutlined_attributes:\n";

/// The `cubecl-0.11` or `cubecl-0.12` form.
#[derive(Clone, Deserialize, Serialize)]
pub struct Kernel {
    pub format: String,
    pub mode: String,
    pub address_type: String,
    pub scalars: Vec<ScalarGroup>,
    pub text: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct ScalarGroup {
    pub r#type: String,
    pub count: usize,
}

impl Kernel {
    /// The name of its function in `text`.
    pub fn entry(&self) -> &str {
        let rest = self.text.split_once(FUNCTION).map_or("", |(_, rest)| rest);
        rest.split(':').next().unwrap_or_default()
    }

    pub fn has_locations(&self) -> bool {
        self.text.rsplit_once(LOCATIONS_AND_NAMES).is_some_and(|(_, table)| table.contains("@["))
    }

    /// The same kernel under a name that no build changes, or None if its name is too short to end in a hash.
    pub fn with_blank_hash(&self) -> Option<Self> {
        let entry = self.entry();
        let stem = entry.get(..entry.len().checked_sub(BLANK_HASH.len())?).filter(|stem| !stem.is_empty())?;
        let text = self.text.replacen(&format!("{FUNCTION}{entry}"), &format!("{FUNCTION}{stem}{BLANK_HASH}"), 1);
        Some(Self { text, ..self.clone() })
    }

    /// A hash of all that decides what the kernel computes. Source locations and the names of variables are left out,
    /// since a debug build has them and a release build does not. `app/cli/bundle_format.py` computes the same.
    pub fn identity(&self) -> String {
        let scalars: String = self.scalars.iter().map(|group| format!(" {}*{}", group.r#type, group.count)).collect();
        let mut hash = Context::new(&SHA256);
        hash.update(format!("{} {} {}{scalars}\n", self.format, self.mode, self.address_type).as_bytes());
        hash.update(&without_debug_info(&self.text));
        hex(hash.finish().as_ref())
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Drops the table at the end and each ` !7` that points into it, and turns `total_v3` into `v3`.
fn without_debug_info(text: &str) -> Vec<u8> {
    let mut rest = text.rsplit_once(LOCATIONS_AND_NAMES).map_or(text, |(body, _)| body).trim_end().as_bytes();
    let mut kept = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        let length = match rest {
            [b'"', ..] => string_length(rest),
            [b' ', b'!', b'0'..=b'9', ..] => 2 + run_length(&rest[2..], |byte| byte.is_ascii_digit()),
            _ => run_length(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'_').max(1),
        };
        let (token, after) = rest.split_at(length);
        match token {
            [b' ', b'!', ..] => {}
            [b'"', ..] => kept.extend_from_slice(token),
            _ => kept.extend_from_slice(without_given_name(token)),
        }
        rest = after;
    }
    kept
}

fn run_length(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !belongs(byte)).unwrap_or(bytes.len())
}

/// With both quotes.
fn string_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    while length < bytes.len() && bytes[length] != b'"' {
        length += if bytes[length] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(length + 1)
}

fn without_given_name(word: &[u8]) -> &[u8] {
    match word.rsplit(|&byte| byte == b'_').next() {
        Some(number @ [b'v', digits @ ..]) if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => number,
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(name: &str, body: &str) -> Kernel {
        Kernel {
            format: "cubecl-0.12".into(),
            mode: "checked".into(),
            address_type: "u32".into(),
            scalars: vec![ScalarGroup { r#type: "f32".into(), count: 2 }],
            text: format!("builtin.func @{name}: {{\n{body}"),
        }
    }

    fn identity(name: &str, body: &str) -> String {
        kernel(name, body).with_blank_hash().unwrap().identity()
    }

    /// tests/service/test_bundle.py expects the same hash of the same kernel.
    #[test]
    fn a_debug_build_and_a_release_build_have_one_identity() {
        let debug = "sum_v1 = f v0 !0;\nprint \"a_v1 \\\" !2\" sum_v1 !1\n}\n\noutlined_attributes:\n!0 = [sum]\n";
        let release = "v1 = f v0;\nprint \"a_v1 \\\" !2\" v1\n}";
        assert_eq!(identity("sum_0123abcd", debug), identity("sum_ffffffff", release));
        assert_eq!(identity("sum_0123abcd", debug), "9a116ae5d9ed376dd0afded9a0e6fcb909436b1cc2a21ed15cbd5eaca56b68d5");
    }

    #[test]
    fn names_in_strings_and_the_envelope_count() {
        assert_ne!(identity("f_0123abcd", r#"print "a_v1""#), identity("f_0123abcd", r#"print "b_v1""#));
        assert_ne!(identity("f_0123abcd", r#"print "\" !1""#), identity("f_0123abcd", r#"print "\" !2""#));
        assert_ne!(identity("f_0123abcd", "a_v1"), identity("f_0123abcd", "a_v2"));
        let checked = kernel("f_0123abcd", "");
        assert_ne!(checked.identity(), Kernel { mode: "unchecked".into(), ..checked.clone() }.identity());
    }

    #[test]
    fn a_blank_hash_keeps_the_length_of_the_name() {
        assert_eq!(kernel("_f__0123abcd", "").with_blank_hash().unwrap().entry(), "_f__00000000");
        assert!(kernel("too_short", "").with_blank_hash().is_none());
    }
}
