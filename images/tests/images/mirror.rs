use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sysemu_images::{GuestError, Kernel, LinuxGuest, Progress};
use tempfile::TempDir;

use crate::support::{bzimage, shell};

/// Builds an archive in Debian's layout with Debian's own tools. The kernel comes on standard input.
const BUILD_ARCHIVE: &str = r#"
mkdir -p kernel/boot kernel/lib/modules busybox/bin pool dists/stable/main/binary-amd64
cat > kernel/boot/vmlinuz-1
mkdir -p older/boot keys/keyrings; mkdir -m 700 gnupg; cp older-kernel older/boot/vmlinuz-0.9
export GNUPGHOME=$PWD/gnupg; trap 'gpgconf --kill gpg-agent' EXIT
for name in stranger owner; do
    gpg --batch --passphrase '' --quick-generate-key $name ed25519 sign; gpg --export $name > $name.gpg
done
cp owner.gpg keys/keyrings/debian-archive-keyring.gpg
printf 'a busybox' > busybox/bin/busybox
module() { printf '.section .modinfo\n.asciz "depends=%s"\n' "$2" | as -o kernel/lib/modules/$1.ko; }
module nvme ''; module jbd2 ''; module crc32c_generic ''; module ext4 'jbd2\0softdep=pre: crypto-crc32c'
module virtiofs fuse,virtio-ring; module fuse ''; module virtio-ring ''; module unrelated ''
xz kernel/lib/modules/fuse.ko
package() {
    mkdir -p $1/DEBIAN
    printf 'Package: %s\nVersion: 1\nArchitecture: amd64\nDepends: %s\n' $2 "$3" > $1/DEBIAN/control
    chmod 755 $1/DEBIAN
    dpkg-deb -Z$4 --build $1 pool/$2.deb > /dev/null
    cat $1/DEBIAN/control
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' pool/$2.deb $(stat -c %s pool/$2.deb) $(sha256sum < pool/$2.deb | cut -c-64)
}
index=main/binary-amd64/Packages.xz
{
    package meta linux-image-cloud-amd64 'linux-image-1 (= 1)' gzip
    package kernel linux-image-1 'kmod, initramfs-tools | dracut' xz
    package older linux-image-0.9-cloud-amd64 kmod gzip
    package busybox busybox-static libc6 gzip
    package keys debian-archive-keyring gpgv gzip
} | xz > dists/stable/$index
printf 'SHA256:\n %s 0 %s\n' $(sha256sum < dists/stable/$index | cut -c-64) $index > dists/stable/Release
gpg -u owner --clearsign -o dists/stable/InRelease dists/stable/Release
gpg -u owner --detach-sign --armor -o dists/stable/Release.gpg dists/stable/Release
"#;

fn older_kernel() -> Vec<u8> {
    [Kernel::tiny().elf(), b"older"].concat()
}

/// An archive, served on loopback.
struct Mirror {
    folder: TempDir,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("older-kernel"), older_kernel()).unwrap();
        shell(folder.path(), BUILD_ARCHIVE, &bzimage(&shell(folder.path(), "gzip", Kernel::tiny().elf()), 0));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), folder, requests: Arc::default() };
        let (root, requests) = (mirror.folder.path().to_owned(), mirror.requests.clone());
        std::thread::spawn(move || serve(&listener, &root, &requests));
        mirror
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    fn obtain(&self) -> Result<LinuxGuest, GuestError> {
        self.obtain_from(&self.signed(&self.url))
    }

    fn obtain_from(&self, line: &str) -> Result<LinuxGuest, GuestError> {
        LinuxGuest::obtain(&self.cache(), Some(line), &mut |_| {})
    }

    /// `place`, with the key of the archive's owner.
    fn signed(&self, place: &str) -> String {
        format!("[signed-by={}/owner.gpg] {place}", self.folder.path().display())
    }

    fn kernel_downloads(&self) -> usize {
        self.requests.lock().unwrap().iter().filter(|path| path.ends_with("linux-image-1.deb")).count()
    }
}

fn serve(listener: &TcpListener, root: &Path, requests: &Mutex<Vec<String>>) {
    for mut stream in listener.incoming().flatten() {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path = head[0].split(' ').nth(1).unwrap();
        requests.lock().unwrap().push(path.into());
        let (status, body) = fs::read(root.join(&path[1..])).map_or((404, Vec::new()), |body| (200, body));
        write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
    }
}

#[test]
fn the_guest_comes_from_a_mirror() {
    let mirror = Mirror::start();
    let mut steps = Vec::new();
    let guest =
        LinuxGuest::obtain(&mirror.cache(), Some(&mirror.signed(&mirror.url)), &mut |step| steps.push(step)).unwrap();
    assert_eq!(guest.kernel().unwrap().elf(), Kernel::tiny().elf());
    assert_eq!(guest.busybox().unwrap(), b"a busybox");
    let modules = guest.modules().unwrap();
    assert_eq!(modules.iter().map(|module| &module.name).collect::<Vec<_>>(), ["fuse", "virtio_ring", "virtiofs"]);
    let for_drives = guest.drive_modules().unwrap().into_iter().map(|module| module.name);
    assert_eq!(for_drives.collect::<Vec<_>>(), ["nvme", "jbd2", "crc32c_generic", "ext4"]);
    assert!(modules.iter().all(|module| module.bytes.starts_with(b"\x7fELF")));
    assert!(matches!(steps[..], [Progress::Searching, .., Progress::Downloading { done, total }, _] if done == total));
}

#[test]
fn commands_that_share_a_cache_download_once() {
    let mirror = Mirror::start();
    let identities = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| mirror.obtain().unwrap().identity())).map(|thread| thread.join().unwrap())
    });
    assert_eq!(identities, [(); 4].map(|()| mirror.obtain().unwrap().identity()));
    assert_eq!(mirror.kernel_downloads(), 1);
}

#[test]
fn a_damaged_cache_is_fetched_again() {
    let mirror = Mirror::start();
    mirror.obtain().unwrap();
    let busybox = LinuxGuest::cached_kernel(&mirror.cache()).unwrap().with_file_name("busybox");
    fs::write(&busybox, "short").unwrap();
    assert_eq!(mirror.obtain().unwrap().busybox().unwrap(), b"a busybox");
    fs::write(&busybox, "same size").unwrap();
    assert!(matches!(mirror.obtain().unwrap().busybox(), Err(GuestError::Damaged(_))));
    assert_eq!(mirror.obtain().unwrap().busybox().unwrap(), b"a busybox");
}

#[test]
fn altered_downloads_are_refused() {
    for file in ["pool/busybox-static.deb", "dists/stable/main/binary-amd64/Packages.xz"] {
        let mirror = Mirror::start();
        shell(mirror.folder.path(), &format!("echo >> {file}"), b"");
        assert!(matches!(mirror.obtain(), Err(GuestError::Checksum(url)) if url.ends_with(file)));
    }
}

#[test]
fn a_folder_is_a_mirror_too_and_a_missing_suite_is_named() {
    let mirror = Mirror::start();
    let obtain = |suite| mirror.obtain_from(&mirror.signed(&format!("{} {suite}", mirror.folder.path().display())));
    assert!(obtain("slink").unwrap_err().to_string().contains("no list of amd64 packages for slink"));
    assert_eq!(obtain("stable").unwrap().busybox().unwrap(), b"a busybox");
}

#[test]
fn a_space_in_the_name_of_a_folder_does_not_start_a_suite() {
    let mirror = Mirror::start();
    shell(mirror.folder.path(), "ln -s . 'my mirror'", b"");
    let folder = mirror.folder.path().join("my mirror");
    assert_eq!(mirror.obtain_from(&mirror.signed(folder.to_str().unwrap())).unwrap().busybox().unwrap(), b"a busybox");
}

#[test]
fn a_release_file_needs_the_right_signature() {
    let mirror = Mirror::start();
    let (root, own) = (mirror.folder.path(), mirror.signed(&mirror.url));
    let is_refused = |line: &str, reason: &str| {
        let outcome = mirror.obtain_from(line);
        assert!(matches!(&outcome, Err(GuestError::Signature { cause, .. }) if cause.contains(reason)), "{outcome:?}");
    };
    is_refused(&own.replace("owner.gpg", "stranger.gpg"), "no key in");
    // The mirror offers its own key as Debian's.
    is_refused(&mirror.url, "none of Debian's keys");

    let other_index = "cd dists/stable; index=main/binary-amd64/Packages.xz; echo | xz >> $index
        sum=$(sha256sum < $index | cut -c-64)";
    let unsigned_part = r"{ printf 'SHA256:\n %s 0 %s\n\n' $sum $index; cat InRelease; } > longer; cp InRelease kept";
    shell(root, &format!("{other_index}; {unsigned_part}; mv longer InRelease"), b"");
    is_refused(&own, "does not cover");
    shell(root, &format!(r#"{other_index}; sed -E -i "s/^ [0-9a-f]+/ $sum/" kept Release; mv kept InRelease"#), b"");
    is_refused(&own, "changed after");
    shell(root, "rm dists/stable/InRelease", b"");
    is_refused(&own, "changed after");
    shell(root, "rm dists/stable/Release.gpg", b"");
    is_refused(&own, "no key in");
    assert_eq!(mirror.kernel_downloads(), 0);
    mirror.obtain_from(&format!("[trusted=yes] {}", mirror.url)).unwrap();
}

#[test]
fn a_detached_signature_serves_too() {
    let mirror = Mirror::start();
    shell(mirror.folder.path(), "rm dists/stable/InRelease", b"");
    assert_eq!(mirror.obtain().unwrap().busybox().unwrap(), b"a busybox");
}

#[test]
fn the_mirror_that_is_named_wins_over_the_cache() {
    let mirror = Mirror::start();
    let older = mirror.signed(&format!("{} stable linux-image-0.9-cloud-amd64", mirror.url));
    for _ in 0..2 {
        assert_eq!(mirror.obtain().unwrap().kernel().unwrap().elf(), Kernel::tiny().elf());
        assert_eq!(mirror.obtain_from(&older).unwrap().kernel().unwrap().elf(), older_kernel());
    }
    assert_eq!(mirror.kernel_downloads(), 1);
}

#[test]
fn an_older_kernel_is_taken_only_if_it_is_preferred() {
    let mirror = Mirror::start();
    let chosen = |is_preferred: &dyn Fn(&Kernel) -> bool| {
        let (cache, line) = (tempfile::tempdir().unwrap(), mirror.signed(&mirror.url));
        let guest = LinuxGuest::obtain_preferring(is_preferred, cache.path(), Some(&line), &mut |_| {}).unwrap();
        guest.kernel().unwrap().elf().to_vec()
    };
    assert_eq!(chosen(&|kernel| kernel.elf() == older_kernel()), older_kernel());
    assert_eq!(chosen(&|_| false), Kernel::tiny().elf());
}
