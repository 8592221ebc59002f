//! Saved state, in named and versioned parts.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::encoding::{MAX_VALUE_BYTES, decode, encode};

/// The saved state of one CPU or device. The encoding does not survive an added field: that needs a new version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub version: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("the saved state has no section `{0}`")]
    Missing(String),
    #[error("section `{name}` has version {found}, and this build reads version {known}; use a newer sysemu")]
    Version { name: String, found: u32, known: u32 },
    #[error("section `{name}` is damaged: {reason}")]
    Invalid { name: String, reason: String },
}

impl RestoreError {
    pub fn invalid(name: &str, reason: impl ToString) -> Self {
        Self::Invalid { name: name.to_owned(), reason: reason.to_string() }
    }
}

impl Section {
    pub fn encode(name: impl Into<String>, version: u32, state: &impl Serialize) -> Self {
        Self { name: name.into(), version, bytes: encode(state) }
    }

    /// Finds the section called `name` and decodes it, if it has `version`.
    pub fn decode<T: DeserializeOwned>(sections: &[Self], name: &str, version: u32) -> Result<T, RestoreError> {
        let section = sections.iter().find(|section| section.name == name);
        let section = section.ok_or_else(|| RestoreError::Missing(name.to_owned()))?;
        if section.version != version {
            return Err(RestoreError::Version { name: name.to_owned(), found: section.version, known: version });
        }
        match decode::<T, MAX_VALUE_BYTES>(&section.bytes) {
            Ok((state, used)) if used == section.bytes.len() => Ok(state),
            Ok(_) => Err(RestoreError::invalid(name, "bytes are left over")),
            Err(error) => Err(RestoreError::invalid(name, error)),
        }
    }
}
