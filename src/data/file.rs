//! The bytes of a data file as a [`Source`]. The content determines the format, so standard input and uploads need
//! no file name.

use std::borrow::Cow;
use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use file_format::FileFormat;
use flate2::read::MultiGzDecoder;

use super::table::{MAX_DECOMPRESSED_BYTES, check_decompressed_size};
use super::{Source, Wanted, json, parquet, workbook};
use crate::error::{Error, Result};

/// The encoding detector skips leading ASCII at no cost, but is too slow for the whole of a large file.
const ENCODING_SAMPLE_BYTES: usize = 4096;

/// Reads text, JSON, a workbook or Parquet, each optionally gzipped. `requested` selects the sheet of a workbook.
pub fn read_file(bytes: &[u8], requested: &[Wanted]) -> Result<Source> {
    let bytes = match FileFormat::from_bytes(bytes) {
        FileFormat::Gzip => Cow::Owned(decompress_gzip(bytes)?),
        _ => Cow::Borrowed(bytes),
    };
    let text = match FileFormat::from_bytes(&bytes) {
        FileFormat::Zip | FileFormat::CompoundFileBinary => workbook::convert_to_csv(&bytes, requested)?,
        FileFormat::ApacheParquet => parquet::convert_to_csv(bytes.into_owned())?,
        _ => decode(&bytes),
    };
    if json::is_json(&text) { json::parse_columns(&text).map(Source::Columns) } else { Ok(Source::Csv(text)) }
}

/// The text of a file as users save it: UTF-8 with or without a byte-order mark, UTF-16, Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let sample = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + ENCODING_SAMPLE_BYTES);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..sample], sample == bytes.len());
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0.into_owned()
}

fn decompress_gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut decompressed = Vec::new();
    MultiGzDecoder::new(bytes)
        .take(MAX_DECOMPRESSED_BYTES + 1)
        .read_to_end(&mut decompressed)
        .map_err(|cause| Error::data(format!("the gzip file is truncated or corrupt ({cause})")))?;
    check_decompressed_size(decompressed.len() as u64)?;
    Ok(decompressed)
}
