//! The files that people write, read as people really save them. Errors name the file and line.

mod policies;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use self::policies::{PolicyInFile, read_policies};
pub use self::yaml::{Documents, YAML_BYTES};

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct BadFile {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl BadFile {
    pub fn new(path: &Path, line: Option<u64>, message: impl ToString) -> Self {
        let file = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        Self { file, line, message: message.to_string() }
    }
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read>, BadFile> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| BadFile::new(path, None, error))?))
}

/// A file of at most `limit` bytes as text: UTF-8, or UTF-16 with a byte-order mark. Bytes that
/// are neither become U+FFFD, which is harmless in a comment and an error in a name.
pub fn read_text(path: &Path, limit: u64) -> Result<String, BadFile> {
    let mut bytes = Vec::new();
    open(path)?.take(limit + 1).read_to_end(&mut bytes).map_err(|error| BadFile::new(path, None, error))?;
    if bytes.len() as u64 > limit {
        return Err(BadFile::new(path, None, format!("larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
