use std::fs;
use std::path::Path;

use sysemu_fuzz::{fuzz, mutate};
use sysemu_images::{BootOptions, Initramfs, Initrd, Kernel};

use crate::support::{OPTIONS, bzimage, shell};

fn archive() -> Vec<u8> {
    let mut files = Initramfs::default();
    files.file("/usr/bin/tool", 0o755, "abcde").symlink("bin", "usr/bin").directory("tmp", 0o1777).pack()
}

/// Returns a function that boots Linux with the given initrd, and returns the error if there is one.
fn checker() -> impl Fn(&[u8]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let linux = Kernel::parse(bzimage(&shell(folder.path(), "gzip", Kernel::tiny().elf()), 0)).unwrap();
    move |contents| {
        let path = folder.path().join("initrd");
        fs::write(&path, contents).unwrap();
        let boot = |initrd| linux.boot_image(&BootOptions { initrd: Some(&initrd), ..OPTIONS }).map(drop);
        Initrd::read(&path).map_err(Into::into).and_then(boot).err().map(|error| error.to_string())
    }
}

#[test]
fn cpio_unpacks_what_we_pack() {
    let folder = tempfile::tempdir().unwrap();
    let listing = shell(folder.path(), "cpio -i --quiet; cat bin/tool; stat -c ' %a' bin/tool tmp", &archive());
    assert_eq!(String::from_utf8(listing).unwrap(), "abcde 755\n 1777\n");
}

#[test]
fn whole_archives_pass_and_cut_ones_do_not() {
    let check = checker();
    for command in ["cat", "gzip", "xz", "zstd", "lz4 -l"] {
        let packed = shell(Path::new("."), command, &archive());
        assert_eq!(check(&packed), None, "{command}");
        assert_eq!(check(&[archive(), vec![0; 512], packed.clone()].concat()), None, "{command}");
        assert!(check(&packed[..packed.len() - 30]).unwrap().contains("truncated"), "{command}");
    }
    assert!(check(b"").unwrap().contains("empty"));
    assert!(check(b"plain text").unwrap().contains("cpio -o -H newc"));
}

#[test]
fn compression_hides_neither_a_file_system_nor_a_tar_archive() {
    let (check, folder) = (checker(), tempfile::tempdir().unwrap());
    let volume = shell(folder.path(), "PATH=$PATH:/usr/sbin; mke2fs -q volume 1M >&2; gzip < volume", b"");
    assert_eq!(check(&volume), None);
    assert!(check(&shell(folder.path(), "tar cz volume", b"")).unwrap().contains("cpio -o -H newc"));
}

#[test]
fn every_error_about_a_damaged_archive_names_the_initrd() {
    let (check, archive) = (checker(), archive());
    fuzz(300, |random| {
        check(&mutate(random, &archive))
            .inspect(|error| assert!(error.starts_with("the initrd /"), "{error}"))
            .is_none()
    });
}
