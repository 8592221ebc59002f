//! Fuzz targets for our own parsers. `scripts/fuzz` runs them under libFuzzer, and this crate's test runs them seeded.

mod devices;
mod images;
mod recordings;
mod scratch;
mod symbols;
mod texts;

/// One kind of input.
pub struct Parser {
    pub name: &'static str,
    /// Makes inputs that it accepts.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Reads an input and uses the result. Returns whether it was accepted. Only a fault makes it panic.
    pub parse: fn(&[u8]) -> bool,
}

/// Parsers that are fuzzed together. The first byte of an input chooses among them.
pub struct Target {
    pub name: &'static str,
    pub parsers: &'static [Parser],
}

pub const TARGETS: [Target; 5] = [
    Target { name: "texts", parsers: texts::PARSERS },
    Target { name: "images", parsers: images::PARSERS },
    Target { name: "symbols", parsers: symbols::PARSERS },
    Target { name: "devices", parsers: devices::PARSERS },
    Target { name: "recordings", parsers: recordings::PARSERS },
];

impl Target {
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// The samples of all its parsers, as inputs.
    pub fn samples(&self) -> Vec<Vec<u8>> {
        let inputs = |(choice, parser): (u8, &Parser)| {
            (parser.samples)().into_iter().map(move |sample| [&[choice], &sample[..]].concat())
        };
        (0..).zip(self.parsers).flat_map(inputs).collect()
    }

    pub fn run(&self, input: &[u8]) -> bool {
        let Some((&choice, input)) = input.split_first() else { return false };
        // ELF is read only from aligned memory, such as a file is loaded into.
        let aligned = Vec::from(input);
        self.parsers.get(usize::from(choice)).is_some_and(|parser| (parser.parse)(&aligned))
    }
}
