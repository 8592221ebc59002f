//! How a user names a mirror: `[OPTION] URL SUITE PACKAGE`, much as in `sources.list`. Only the URL is needed.

use std::path::Path;

use super::archive::KERNEL_PREFIX;
use super::error::GuestError;
use super::signature::Trust;

/// The parts of a `--mirror`.
#[derive(Debug, PartialEq, Eq)]
pub struct MirrorLine<'a> {
    pub trust: Trust<'a>,
    /// Or the path of a folder.
    pub url: &'a str,
    pub suite: Option<&'a str>,
    /// The package of the kernel.
    pub package: Option<&'a str>,
}

impl<'a> MirrorLine<'a> {
    pub fn parse(line: &'a str) -> Result<Self, GuestError> {
        let with_option = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (option, mut url) = with_option.map_or((None, line.trim()), |(option, rest)| (Some(option), rest.trim()));
        let trust = match option.map(|option| option.trim().split_once('=').unwrap_or_default()) {
            None => Trust::Debian,
            Some(("signed-by", keyring)) => Trust::Keyring(Path::new(keyring)),
            Some(("trusted", "yes")) => Trust::Unchecked,
            Some(_) => {
                let cause = "the options in brackets are signed-by=KEYRING and trusted=yes".into();
                return Err(GuestError::Mirror { url: url.into(), cause });
            }
        };
        // The name of a folder may hold spaces.
        let mut take_last = |is_wanted: fn(&str) -> bool| {
            let (rest, word) = url.rsplit_once(' ').filter(|(_, word)| is_wanted(word) && !Path::new(url).is_dir())?;
            url = rest.trim_end();
            Some(word)
        };
        let package = take_last(|word| word.starts_with(KERNEL_PREFIX));
        let suite = take_last(|word| !word.contains('/'));
        Ok(Self { trust, url: url.trim_end_matches('/'), suite, package })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_but_the_url_is_optional() {
        let parts = |line| MirrorLine::parse(line).map(|it| (it.trust, it.url, it.suite, it.package)).unwrap();
        let (url, kernel) = ("https://mirror.example/debian", Some("linux-image-amd64"));
        assert_eq!(parts(" https://mirror.example/debian/ "), (Trust::Debian, url, None, None));
        assert_eq!(parts("https://mirror.example/debian linux-image-amd64"), (Trust::Debian, url, None, kernel));
        assert_eq!(
            parts("[ signed-by=/my keys.gpg ]  https://mirror.example/debian  sid  linux-image-amd64"),
            (Trust::Keyring("/my keys.gpg".as_ref()), url, Some("sid"), kernel)
        );
        assert!(MirrorLine::parse("[trusted=no] /mirror").is_err());
    }
}
