//! The ways in which tools pack JSON into an annotation or a Secret.

use std::io::{Cursor, Read, Write};

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

/// An object is at most a few MiB, and a Helm release with all of its chart a few dozen.
pub const MAX_OBJECT: u64 = 8 << 20;
pub const MAX_RELEASE: u64 = 64 << 20;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its values are masked")]
    Masked,
    #[error("it is not in a known encoding")]
    Unknown,
    #[error("it unpacks to more than {} MiB", .0 >> 20)]
    TooLarge(u64),
}

pub fn base64(text: &[u8]) -> Result<Vec<u8>, Unreadable> {
    if text.starts_with(b"<masked") {
        return Err(Unreadable::Masked);
    }
    BASE64.decode(text.trim_ascii()).map_err(|_| Unreadable::Unknown)
}

/// JSON as it is, or in base64 and there perhaps gzipped or as the first entry of a zip archive.
pub fn unpack(text: &[u8], limit: u64) -> Result<Vec<u8>, Unreadable> {
    if text.trim_ascii_start().starts_with(b"{") {
        return Ok(text.to_vec());
    }
    let bytes = base64(text)?;
    match bytes.as_slice() {
        [0x1f, 0x8b, ..] => read(flate2::read::GzDecoder::new(bytes.as_slice()), limit),
        [b'P', b'K', ..] => {
            let mut archive = zip::ZipArchive::new(Cursor::new(&bytes)).map_err(|_| Unreadable::Unknown)?;
            read(archive.by_index(0).map_err(|_| Unreadable::Unknown)?, limit)
        }
        _ => Ok(bytes),
    }
}

/// As Helm packs a release.
pub fn pack(value: &serde_json::Value) -> Option<String> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(value.to_string().as_bytes()).ok()?;
    Some(BASE64.encode(encoder.finish().ok()?))
}

fn read(packed: impl Read, limit: u64) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    packed.take(limit + 1).read_to_end(&mut bytes).map_err(|_| Unreadable::Unknown)?;
    if bytes.len() as u64 > limit { Err(Unreadable::TooLarge(limit)) } else { Ok(bytes) }
}
