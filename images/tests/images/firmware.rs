use sysemu_images::{Firmware, Storage};

const WITH_LATIN_1: &[u8] = b"; Gr\xf6\xdfe\r\n:020000000102FB\r\n:00000001FF\r\n";

#[test]
fn the_code_page_of_a_comment_does_not_matter() {
    assert_eq!(Firmware::parse(WITH_LATIN_1).unwrap().flash, [1, 2]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, WITH_LATIN_1).unwrap();
    assert_eq!(Storage::Eeprom.read(file.path()).unwrap(), [1, 2]);
}

#[test]
fn a_stray_byte_in_a_record_is_located() {
    let error = Firmware::parse(b":020000000102FB\n:000000\xff1FF\n").unwrap_err();
    assert_eq!(error.to_string(), "line 2: a record is pairs of hexadecimal digits");
}
