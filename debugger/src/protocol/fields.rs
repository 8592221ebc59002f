//! The parts of a packet.

/// What follows a packet's name.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a str);

/// A process and a thread. Either may be left open, to mean any or all.
#[derive(Clone, Copy, Default)]
pub(super) struct ThreadChoice {
    pub pid: Option<u32>,
    pub thread: Option<u32>,
}

impl<'a> Fields<'a> {
    /// A packet's name is a word if it starts with `q`, `Q` or `v`, and otherwise one letter. We take no binary packets.
    pub fn of(packet: &'a [u8]) -> (&'a str, Self) {
        let mut fields = Self(str::from_utf8(packet).unwrap_or_default());
        if fields.0.starts_with(['q', 'Q', 'v']) {
            return (fields.word().unwrap_or_default(), fields);
        }
        fields.0.split_at_checked(1).map_or(("", fields), |(name, rest)| (name, Self(rest)))
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let (word, rest) = Some(self.0)
            .filter(|it| !it.is_empty())
            .map(|it| it.split_once([':', ';', ',', '=']).unwrap_or((it, "")))?;
        self.0 = rest;
        Some(word)
    }

    pub fn number(&mut self) -> Option<u64> {
        u64::from_str_radix(self.word()?, 16).ok()
    }

    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        hex::decode(self.word().unwrap_or_default()).ok()
    }

    /// `pPID.TID`, `pPID` or `TID`.
    pub fn thread(&mut self) -> ThreadChoice {
        let (word, id) =
            (self.word().unwrap_or_default(), |text| u32::from_str_radix(text, 16).ok().filter(|&id| id != 0));
        let (pid, thread) = word.strip_prefix('p').map_or(("", word), |ids| ids.split_once('.').unwrap_or((ids, "")));
        ThreadChoice { pid: id(pid), thread: id(thread) }
    }
}

pub(super) fn ok() -> Option<Vec<u8>> {
    Some("OK".into())
}

pub(super) fn refusal() -> Vec<u8> {
    "E01".into()
}

/// At most `length` bytes of `whole`, from `offset` on.
pub(super) fn part(whole: &[u8], offset: u64, length: u64) -> &[u8] {
    let rest = usize::try_from(offset).ok().and_then(|offset| whole.get(offset..)).unwrap_or_default();
    // Escapes can double the size of the reply, which must fit one packet.
    &rest[..rest.len().min(length as usize).min(PACKET_BYTES / 2 - 32)]
}

/// Large packets make symbol files quick to fetch.
pub(super) const PACKET_BYTES: usize = 0x2_0000;
