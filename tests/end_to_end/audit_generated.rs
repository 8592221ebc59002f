//! Programs made of random chains of copies, whose verdict is known from how they were made.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use sysemu_fuzz::quick_or_long;

use crate::support::Folder;

/// What the steps of every program share.
const PRELUDE: &str = include_str!("../programs/chain.h");
/// A buffer holds the secret after two steps that each double it.
const MOST_DOUBLINGS: u32 = 2;

/// How a step fills its buffer from the one before. Each is a function in the prelude.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Conversion {
    Copy,
    Bytewise,
    Reverse,
    Hex,
    Base64,
    Widen,
    Mask,
    Search,
    Branches,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Storage {
    Global,
    Heap,
    Stack,
    Mapping,
}

/// What a step does with its buffer once the later steps are done.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Wiped,
    /// Its frame is left as it is, and the stack is wiped afterwards.
    Burnt,
    Kept,
    /// It is freed or unmapped, or its function returns.
    Dropped,
    /// Likewise, and other data then takes its place.
    Reused,
    /// It is printed, and wiped.
    Printed,
}

/// What an audit can know of a buffer's contents.
#[derive(Clone, Copy)]
struct Contents {
    is_verbatim: bool,
    /// Whether they are the secret in a form that has a name.
    is_named: bool,
    has_tags: bool,
    doublings: u32,
}

impl Contents {
    fn after(self, conversion: Conversion) -> Self {
        use Conversion::{Base64, Branches, Bytewise, Copy, Hex, Mask, Search, Widen};
        let is_same = matches!(conversion, Copy | Bytewise | Branches | Search);
        Self {
            is_verbatim: self.is_verbatim && is_same,
            is_named: if is_same { self.is_named } else { self.is_verbatim && conversion != Mask },
            has_tags: self.has_tags && !matches!(conversion, Branches | Search),
            doublings: self.doublings + u32::from(matches!(conversion, Hex | Base64 | Widen)),
        }
    }

    /// Whether it is a leak by the manual to let go of them in `storage`, though they are gone at the check.
    fn count_when_gone(self, storage: Storage) -> bool {
        match storage {
            Storage::Stack => self.is_named && self.has_tags,
            Storage::Global | Storage::Heap | Storage::Mapping => true,
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The source of a program, and whether it leaks. At most one step is careless.
fn generate(rng: &mut Rng) -> (String, bool) {
    use Conversion::{Base64, Branches, Bytewise, Copy, Hex, Mask, Reverse, Search, Widen};
    let steps = rng.usize(1..=5);
    let careless = rng.bool().then(|| rng.usize(..steps));
    let mut contents = Contents { is_verbatim: true, is_named: true, has_tags: true, doublings: 0 };
    let mut functions = Vec::new();
    for index in 0..steps {
        let conversions = [Copy, Bytewise, Reverse, Mask, Search, Branches, Hex, Base64, Widen];
        let conversion = pick(rng, &conversions[..if contents.doublings < MOST_DOUBLINGS { 9 } else { 6 }]);
        contents = contents.after(conversion);
        let storage = pick(rng, &[Storage::Global, Storage::Heap, Storage::Stack, Storage::Mapping]);
        let fates: &[Fate] = match storage {
            Storage::Stack if careless.is_none() => &[Fate::Wiped, Fate::Burnt],
            _ if careless != Some(index) => &[Fate::Wiped],
            Storage::Global => &[Fate::Kept, Fate::Printed],
            Storage::Stack if contents.count_when_gone(storage) => &[Fate::Dropped, Fate::Reused, Fate::Printed],
            Storage::Stack => &[Fate::Printed],
            Storage::Heap | Storage::Mapping => &[Fate::Kept, Fate::Dropped, Fate::Reused, Fate::Printed],
        };
        functions.push(step(index, index + 1 == steps, conversion, storage, pick(rng, fates)));
    }
    functions.reverse();
    (format!("{PRELUDE}\n{}", functions.concat()), careless.is_some())
}

/// The function `stepN`, which is called through `enterN`.
fn step(index: usize, is_last: bool, conversion: Conversion, storage: Storage, fate: Fate) -> String {
    let (declaration, release, reuse) = match storage {
        Storage::Global => ("static byte out[SIZE]", "", ""),
        Storage::Stack => ("byte out[SIZE]", "", "reuse_stack();"),
        Storage::Heap => ("byte *out = malloc(SIZE)", "free(out);", "reuse_heap();"),
        Storage::Mapping => ("byte *out = map()", "munmap(out, SIZE);", "reuse_pages();"),
    };
    let (ending, afterwards) = match fate {
        Fate::Wiped => (format!("explicit_bzero(out, SIZE); {release}"), ""),
        Fate::Printed => (format!("print(out, length); explicit_bzero(out, SIZE); {release}"), ""),
        Fate::Burnt => (String::new(), "burn_stack();"),
        Fate::Kept => (String::new(), ""),
        Fate::Dropped => (release.into(), ""),
        Fate::Reused => (release.into(), reuse),
    };
    let mut source = format!("KEEP void step{index}(const byte *in, size_t length) {{\n    {declaration};\n");
    writeln!(source, "    length = by_{}(out, in, length);", format!("{conversion:?}").to_lowercase()).unwrap();
    if !is_last {
        writeln!(source, "    enter{}(out, length);", index + 1).unwrap();
    }
    writeln!(source, "    {ending}\n}}\nKEEP void enter{index}(const byte *in, size_t length) {{").unwrap();
    writeln!(source, "    step{index}(in, length);\n    {afterwards}\n}}").unwrap();
    source
}

#[test]
fn random_chains_of_copies_get_the_verdict_that_they_were_made_for() {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let usual_count = quick_or_long(2, 1000);
    let (first, folder) = (number("SYSEMU_SEED").unwrap_or(0), Folder::new());
    let mut wrong = Vec::new();
    // These two wipe a dead frame with a library function, and free a computed value with wide characters.
    let rare = [14, 456].into_iter().filter(|_| number("SYSEMU_SEED").is_none());
    for seed in (first..first + number("SYSEMU_CASES").unwrap_or(usual_count)).chain(rare) {
        let mut rng = Rng::with_seed(seed);
        let (source, leaks) = generate(&mut rng);
        folder.write("chain.c", &source);
        folder.shell(&format!("gcc {} -g -Wl,-z,now chain.c -o chain", pick(&mut rng, &["-O0", "-O1", "-O2"])));
        let audit = folder.audit(Path::new("./chain"), &["--seed", &seed.to_string()], &[]);
        if audit.report["verdict"] != if leaks { "leak" } else { "clean" } {
            eprintln!("seed {seed} is {}:{}\n{audit}", audit.report["verdict"], &source[PRELUDE.len()..]);
            wrong.push(seed);
        }
    }
    assert!(wrong.is_empty(), "these seeds have wrong verdicts, and SYSEMU_SEED starts at one: {wrong:?}");
}
