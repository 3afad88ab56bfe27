//! Parsers that the fuzz targets could not otherwise reach. Free to change in any release.

use crate::Result;
use crate::backend::Name;

/// The full form of a device's name. Nothing is opened.
pub fn device_name(text: &str) -> Result<String> {
    Ok(text.parse::<Name>()?.to_string())
}
