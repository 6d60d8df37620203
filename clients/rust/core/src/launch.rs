//! A launch in the service's form, with a copy of its buffers.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::Serialize;
use serde_json::Value;

use crate::binary::ALIGNMENT;

/// It serialises as the `launch` of a binary body.
#[derive(Serialize)]
pub struct Launch {
    cube_count: [u32; 3],
    /// In base64.
    info: String,
    buffers: Vec<Entry>,
    #[serde(skip)]
    pub(crate) attachment: Vec<u8>,
}

/// All that a launch says of a buffer but its bytes.
#[derive(Clone, Default, Serialize)]
pub struct Description {
    /// With this and `offset` the service sees which buffers overlap, and how each is aligned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation: Option<u64>,
    pub offset: u64,
    /// The ranges of bytes that nothing has written yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unwritten: Vec<[u64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor_map: Option<Value>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    description: Description,
    size: usize,
    /// In the attachment. A buffer that is not there starts as zeros.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<usize>,
}

/// What a `.launch` file holds.
#[derive(Serialize)]
pub(crate) struct File<'a> {
    cube_count: [u32; 3],
    info: &'a str,
    buffers: Vec<FileEntry<'a>>,
}

#[derive(Serialize)]
struct FileEntry<'a> {
    #[serde(flatten)]
    description: &'a Description,
    /// In base64.
    data: String,
}

impl Launch {
    pub fn new(cube_count: [u32; 3], info: &[u8]) -> Self {
        Self { cube_count, info: BASE64.encode(info), buffers: Vec::new(), attachment: Vec::new() }
    }

    /// Adds the next binding. One that was never written is not sent.
    pub fn bind(&mut self, contents: &[u8], description: Description) {
        let has_contents = description.unwritten != [[0, contents.len() as u64]];
        let at = has_contents.then(|| self.attachment.len().next_multiple_of(ALIGNMENT));
        if let Some(at) = at {
            self.attachment.resize(at, 0);
            self.attachment.extend_from_slice(contents);
        }
        self.buffers.push(Entry { description, size: contents.len(), at });
    }

    /// Of all its buffers, sent or not.
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.iter().map(|entry| entry.size).sum()
    }

    /// Launches with the same hash are the same to the service.
    pub(crate) fn hash(&self) -> blake3::Hash {
        let json = serde_json::to_vec(self).expect("a launch is plain data");
        blake3::Hasher::new().update(&json).update(&self.attachment).finalize()
    }

    pub(crate) fn as_file(&self) -> File<'_> {
        let buffers = self.buffers.iter().map(|Entry { description, size, at }| {
            let data = match at {
                Some(at) => BASE64.encode(&self.attachment[*at..][..*size]),
                None => BASE64.encode(vec![0; *size]),
            };
            FileEntry { description, data }
        });
        File { cube_count: self.cube_count, info: &self.info, buffers: buffers.collect() }
    }
}
