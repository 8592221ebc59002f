//! From the names that linkers use to those that people write.

use std::borrow::Cow;

/// The name in the source: Rust and C++ names are demangled, and what GCC appends to a clone of a function or to a
/// static local variable (`.isra.0`, `.cold`, `.1`) is dropped.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if name.starts_with("_Z") || name.starts_with("_R") {
        return addr2line::demangle_auto(name.into(), None);
    }
    let is_suffix = |part: &str| {
        ["isra", "constprop", "part", "cold", "lto_priv", "llvm", "localalias"].contains(&part)
            || part.parse::<u64>().is_ok()
    };
    match name.split_once('.') {
        Some((stem, suffixes)) if !stem.is_empty() && suffixes.split('.').all(is_suffix) => stem.into(),
        _ => name.into(),
    }
}

/// A demangled name, without its generic arguments, parameters and result type if they make it hard to read.
pub fn short_name(demangled: &str) -> Cow<'_, str> {
    const READABLE_BYTES: usize = 60;
    if demangled.len() <= READABLE_BYTES {
        return demangled.into();
    }
    let path = without_brackets(demangled);
    path.rsplit(' ').next().filter(|name| !name.is_empty()).map_or(demangled.into(), |name| name.to_owned().into())
}

/// Whether a user who writes `wanted` may mean the linker's `name`. Leading modules, generic arguments and
/// parameters can be left out.
pub(crate) fn is_named(name: &str, wanted: &str) -> bool {
    // A cheap test first: every mangling scheme keeps the last identifier as it is.
    let last_identifier = wanted.split(['(', '<']).next().and_then(|path| path.rsplit("::").next()).unwrap_or(wanted);
    if !name.contains(last_identifier) {
        return false;
    }
    let demangled = demangle(name);
    let path = without_brackets(&demangled);
    let ends_in_wanted =
        |text: &str| text.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with([':', ' ']));
    name == wanted || ends_in_wanted(&demangled) || ends_in_wanted(&path)
}

/// The linker's `name` as a user would write it in full, without its result type.
pub(crate) fn path_of(name: &str) -> String {
    let path = without_brackets(&demangle(name));
    path.rsplit(' ').next().unwrap_or_default().into()
}

/// `ns::f<int>(char) const` becomes `ns::f`, and `<a::B as c::D>::f` becomes `a::B::f`.
fn without_brackets(demangled: &str) -> String {
    let text = demangled.replace("(anonymous namespace)::", "");
    let (mut path, mut depth) = (String::new(), 0_usize);
    if let Some(qualified) = text.strip_prefix('<') {
        path.extend(qualified.chars().take_while(|c| !"<> ".contains(*c)));
    }
    for character in text.chars() {
        match character {
            '(' if depth == 0 => break,
            '<' | '>' | '[' | ']'
                if depth == 0 && path.trim_end_matches(['<', '>', '[', '-']).ends_with("operator") =>
            {
                path.push(character)
            }
            '<' | '[' => depth += 1,
            '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => path.push(character),
            _ => {}
        }
    }
    path.trim_end().trim_end_matches(':').replace("::::", "::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_as_people_write_them() {
        let rust = "_ZN5vault6Cipher7encrypt17h0123456789abcdefE";
        let cpp = "_ZN5vault6Cipher7encryptIiEEvPKc";
        for name in [rust, cpp] {
            for wanted in ["encrypt", "Cipher::encrypt", "vault::Cipher::encrypt", name] {
                assert!(is_named(name, wanted), "{name} is not {wanted}");
            }
            for other in ["crypt", "Cipher", "Other::encrypt"] {
                assert!(!is_named(name, other), "{name} is {other}");
            }
        }
        assert!(is_named("check.constprop.0", "check"));
        assert_eq!(demangle("main.main"), "main.main");
    }

    #[test]
    fn only_long_names_are_shortened() {
        let string = "std::basic_string<char, std::char_traits<char> >";
        assert_eq!(short_name(&format!("{string}& vault::read<{string} >(int)")), "vault::read");
        assert_eq!(short_name(&format!("{string}::operator[](unsigned long) const")), "std::basic_string::operator[]");
        assert_eq!(short_name("vault::read<char>(int)"), "vault::read<char>(int)");
    }
}
