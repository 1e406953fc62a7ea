//! The files that people write, read as people really save them. Errors name the file and line.

mod policies;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) use self::policies::check_scale_in_script;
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

/// Opens a file, or standard input for `-`, as UTF-8. A byte-order mark is dropped, and UTF-16
/// with one is converted.
pub fn open(path: &Path) -> Result<Box<dyn Read>, BadFile> {
    let bad = |error: io::Error| BadFile::new(path, None, error);
    let bytes: Box<dyn Read> = match path.extension() {
        _ if path == Path::new("-") => Box::new(io::stdin()),
        #[cfg(feature = "server")]
        Some(extension) if extension == "zst" => {
            Box::new(File::open(path).and_then(zstd::Decoder::new).map_err(bad)?)
        }
        _ => Box::new(File::open(path).map_err(bad)?),
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// A file of at most `limit` bytes as text. Bytes that are not UTF-8 become U+FFFD, which is
/// harmless in a comment and an error in a name.
pub fn read_text(path: &Path, limit: u64) -> Result<String, BadFile> {
    let mut bytes = Vec::new();
    open(path)?.take(limit + 1).read_to_end(&mut bytes).map_err(|error| BadFile::new(path, None, error))?;
    if bytes.len() as u64 > limit {
        return Err(BadFile::new(path, None, format!("larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
