//! Pairs the places that take a secret with the values that the user gave.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::secret::{self, Secret, Value};
use super::template::{Template, has_placeholder};

/// What the user has handed over. Whatever holds `{secret}` is a template, and no secret itself.
#[derive(Default)]
pub struct Given {
    pub values: Vec<Value>,
    pub templates: Vec<Vec<u8>>,
}

impl Given {
    pub fn read(secrets: &[Secret], template: Option<&Path>) -> Result<Self> {
        let mut given = Self::default();
        if let Some(path) = template {
            given.add_saved(&secret::read(path)?);
            ensure!(given.values.is_empty(), "{} has no {{secret}} to show where the secret goes", path.display());
        }
        for secret in secrets {
            match secret {
                Secret::Given(text) if has_placeholder(text) => given.templates.push(text.clone()),
                Secret::Given(bytes) => given.values.push(Value::exact(bytes.clone())),
                Secret::File(path) => given.add_saved(&secret::read(path)?),
            }
        }
        Ok(given)
    }

    /// Adds the contents of a file or a pipe. A template keeps its line ends, which a protocol may insist on.
    pub fn add_saved(&mut self, contents: &[u8]) {
        match secret::as_text(contents).map_or_else(|| contents.into(), String::into_bytes) {
            text if has_placeholder(&text) => self.templates.push(text),
            _ => self.values.push(Value::saved(contents)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.templates.is_empty()
    }
}

/// The places that take a secret. The index of each is that of its secret.
#[derive(Default)]
pub struct Places(Vec<Place>);

#[derive(PartialEq)]
enum Place {
    /// Wherever this placeholder stands.
    Placeholder(Vec<u8>),
    /// A whole input, with the host's file that stands in if no value is given.
    Whole(Option<PathBuf>),
}

impl Places {
    /// Adds the placeholders in `text` that are new.
    pub fn parse(&mut self, text: &[u8]) -> Template {
        Template::parse(text, |placeholder| {
            let place = Place::Placeholder(placeholder.into());
            self.0.iter().position(|known| *known == place).unwrap_or_else(|| self.add(place))
        })
    }

    /// Adds an input that is all secret.
    pub fn whole(&mut self, host_file: Option<&Path>) -> Template {
        Template::secret(self.add(Place::Whole(host_file.map(Into::into))))
    }

    /// Adds a file that the host has too, and which is either a template or a secret.
    pub fn host_file(&mut self, path: &Path) -> Template {
        // A failure to read it matters only if no other value is given.
        match secret::read(path) {
            Ok(contents) if has_placeholder(&contents) => self.parse(&contents),
            _ => self.whole(Some(path)),
        }
    }

    fn add(&mut self, place: Place) -> usize {
        self.0.push(place);
        self.0.len() - 1
    }

    fn without_host_file(&self) -> usize {
        self.0.iter().filter(|place| !matches!(place, Place::Whole(Some(_)))).count()
    }

    /// Whether a secret would have to be made up if none were given.
    pub fn lacks_value(&self) -> bool {
        self.without_host_file() > 0
    }

    /// A value for each place. `given` has one for each, or for each without a host file, or none.
    pub fn fill(&self, given: Vec<Value>, seed: u64) -> Result<Vec<Value>> {
        let (count, wanted) = (given.len(), self.0.len());
        if count == wanted {
            return Ok(given);
        } else if wanted == 0 {
            bail!("with --via return: the program makes the secret, so none can be given");
        }
        ensure!(
            count == 0 || count == self.without_host_file(),
            "the number of secrets given is {count}, and that of the places that take one is {wanted}; give one for \
             each --via and each different {{secret:NAME}}, in their order, or give none"
        );
        let mut given = given.into_iter();
        let value = |(index, place): (usize, &Place)| match place {
            Place::Whole(Some(path)) => Ok(Value::in_place(&secret::read(path)?)),
            _ => Ok(given.next().unwrap_or_else(|| Value::generated(seed, index))),
        };
        self.0.iter().enumerate().map(value).collect()
    }
}
