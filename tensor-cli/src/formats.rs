//! The kinds of file that hold data, by the ends of their names.

use std::path::Path;

/// Those after `pgm` cannot be decoded. They are listed so that one in a folder is named, and not passed over.
const PICTURES: [&str; 16] = [
    "png", "jpg", "jpeg", "jfif", "bmp", "webp", "tif", "tiff", "gif", "pnm", "ppm", "pgm", "avif", "heic", "heif",
    "jxl",
];

const TABLES: [&str; 7] = ["csv", "tsv", "tab", "jsonl", "ndjson", "parquet", "pq"];

/// The formats of pictures that can be read, for a message.
pub const PICTURE_FORMATS: &str = "PNG, JPEG, WebP, GIF, BMP, TIFF and PNM";

/// A file's extension in lower case, which is empty if it has none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn is_picture(path: &Path) -> bool {
    PICTURES.contains(&extension(path).as_str())
}

pub fn is_table(path: &Path) -> bool {
    TABLES.contains(&extension(path).as_str())
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
