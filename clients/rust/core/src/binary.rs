//! The binary form of a run's request and answer: a magic word, the JSON's length, the JSON, and an attachment.

pub const MEDIA_TYPE: &str = "application/vnd.cubekiln.run";
/// The simulator copies no input that starts at a multiple of this in the body.
pub const ALIGNMENT: usize = 16;
const MAGIC: &[u8] = b"cubekiln";

/// All of a body that precedes its attachment.
pub fn head(json: &str) -> Vec<u8> {
    let length = json.len().next_multiple_of(ALIGNMENT);
    [MAGIC, &(length as u64).to_le_bytes(), json.as_bytes(), &b" ".repeat(length - json.len())].concat()
}

/// A body's JSON and its attachment.
pub fn split(body: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = body.strip_prefix(MAGIC)?.split_first_chunk()?;
    rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)
}
