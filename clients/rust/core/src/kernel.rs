//! A kernel in the service's form, and what identifies it from one build of a program to the next.

use std::{collections::HashMap, iter};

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

    /// The same kernel with `printed` for its text, or None if that has no source locations.
    ///
    /// CubeCL prints a whole chain of calls for each op, which comes to 100 MB for some matmuls. Here ops with equal
    /// entries share one.
    pub fn with_locations(&self, printed: &str) -> Option<Self> {
        let (body, table) = printed.rsplit_once(LOCATIONS_AND_NAMES).filter(|(_, table)| table.contains("@["))?;
        let mut first_marks = HashMap::new();
        let mut shared_marks = HashMap::new();
        let mut short_table = String::new();
        for (mark, entry) in table.lines().filter_map(|row| row.split_once(" = ")) {
            let first = *first_marks.entry(entry).or_insert(mark);
            shared_marks.insert(mark, first);
            if first == mark {
                short_table += &format!("{mark} = {entry}\n");
            }
        }
        let body: String = tokens(body).map(|token| *shared_marks.get(token).unwrap_or(&token)).collect();
        Some(Self { text: body + LOCATIONS_AND_NAMES + &short_table, ..self.clone() })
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
        hash.update(without_debug_info(&self.text).as_bytes());
        hex(hash.finish().as_ref())
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Drops the table at the end and each ` !7` that points into it, and turns `total_v3` into `v3`.
fn without_debug_info(text: &str) -> String {
    let body = text.rsplit_once(LOCATIONS_AND_NAMES).map_or(text, |(body, _)| body).trim_end();
    let mut kept = String::with_capacity(body.len());
    for token in tokens(body) {
        match token.as_bytes() {
            [b'!', _, ..] if kept.ends_with(' ') => kept.truncate(kept.len() - 1),
            [b'"', ..] => kept += token,
            _ => kept += without_given_name(token),
        }
    }
    kept
}

/// The whole text in pieces: strings, marks such as `!7`, words, and single characters.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let length = match rest.as_bytes() {
            [] => return None,
            string @ [b'"', ..] => string_length(string),
            [b'!', after @ ..] => 1 + run_length(after, |byte| byte.is_ascii_digit()),
            bytes => run_length(bytes, |byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        };
        let (token, after) = rest.split_at(rest.ceil_char_boundary(length.max(1)));
        rest = after;
        Some(token)
    })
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

fn without_given_name(word: &str) -> &str {
    let last_part = word.bytes().rposition(|byte| byte == b'_').map_or(word, |at| &word[at + 1..]);
    match last_part.as_bytes() {
        [b'v', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => last_part,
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
    fn ops_with_one_location_share_its_entry() {
        let located = |text| kernel("", "").with_locations(text).map(|kernel| kernel.text);
        let printed =
            "a !0;\nb \" !2\" !1;\né !2\n\noutlined_attributes:\n!0 = @[x], []\n!1 = @[y], []\n!2 = @[x], []\n";
        let shorter = "a !0;\nb \" !2\" !1;\né !0\n\noutlined_attributes:\n!0 = @[x], []\n!1 = @[y], []\n";
        assert_eq!(located(printed).unwrap(), shorter);
        assert_eq!(located("a !0\n\noutlined_attributes:\n!0 = [name]\n"), None);
    }

    #[test]
    fn a_blank_hash_keeps_the_length_of_the_name() {
        assert_eq!(kernel("_f__0123abcd", "").with_blank_hash().unwrap().entry(), "_f__00000000");
        assert!(kernel("too_short", "").with_blank_hash().is_none());
    }
}
