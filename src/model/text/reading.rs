//! For reading our own YAML files.

use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// The version of a file's format. A later one is refused, and never read as if it were this one.
#[derive(Clone, Copy, Debug, Default)]
pub struct FormatVersion;

impl<'de> Deserialize<'de> for FormatVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Number;

        impl Visitor<'_> for Number {
            type Value = FormatVersion;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("the number 1")
            }

            fn visit_u64<E: Error>(self, version: u64) -> Result<FormatVersion, E> {
                match version {
                    1 => Ok(FormatVersion),
                    other => Err(E::custom(format!("this release reads version 1, not version {other}"))),
                }
            }
        }

        deserializer.deserialize_u64(Number)
    }
}

/// Parses a scalar inside the YAML parser's own call, where it can tell the line of a mistake.
pub fn from_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Text<F>(F);

    impl<T, F: FnOnce(&str) -> Result<T, String>> Visitor<'_> for Text<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(parse))
}
