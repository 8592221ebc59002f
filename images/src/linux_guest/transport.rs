//! Reads a mirror's files, over HTTP or from a folder.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use super::error::GuestError;
use super::store::sha256;

const MAX_FILE_SIZE: u64 = 1 << 30;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Transport<'a> {
    url: &'a str,
    agent: ureq::Agent,
}

impl<'a> Transport<'a> {
    pub fn new(url: &'a str) -> Self {
        #[expect(deprecated, reason = "it lacks post-quantum secrecy, and these downloads are public")]
        let ciphers = rustls::crypto::ring::default_provider().into();
        let settings = ureq::Agent::config_builder()
            .tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ciphers).build())
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_recv_body(Some(BODY_TIMEOUT));
        Self { url, agent: settings.build().into() }
    }

    pub fn error(&self, cause: String) -> GuestError {
        GuestError::Mirror { url: self.url.into(), cause }
    }

    pub fn get_checked(
        &self,
        path: &str,
        checksum: &str,
        count: &mut dyn FnMut(u64),
    ) -> Result<Option<Vec<u8>>, GuestError> {
        match self.get(path, count)? {
            Some(bytes) if sha256(&bytes) != checksum => Err(GuestError::Checksum(format!("{}/{path}", self.url))),
            found => Ok(found),
        }
    }

    /// `None` if the mirror has no such file.
    pub fn get(&self, path: &str, count: &mut dyn FnMut(u64)) -> Result<Option<Vec<u8>>, GuestError> {
        let mut read = || {
            let (mut body, mut bytes) = (self.open(path)?.take(MAX_FILE_SIZE), Vec::new());
            loop {
                match body.by_ref().take(1 << 16).read_to_end(&mut bytes)? {
                    0 => return io::Result::Ok(bytes),
                    length => count(length as u64),
                }
            }
        };
        match read() {
            Ok(bytes) => Ok(Some(bytes)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(self.error(format!("{path}: {cause}"))),
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read>> {
        let url = format!("{}/{path}", self.url);
        if let Some(file) = url.strip_prefix("file:").or((!url.contains("://")).then_some(&url)) {
            return Ok(Box::new(File::open(file)?));
        }
        match self.agent.get(&url).call() {
            Ok(response) => Ok(Box::new(response.into_body().into_reader())),
            Err(ureq::Error::StatusCode(404 | 410)) => Err(io::ErrorKind::NotFound.into()),
            Err(cause) => Err(io::Error::other(cause)),
        }
    }
}
