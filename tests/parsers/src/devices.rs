//! What a guest sends to its devices, and what it keeps on them: FUSE, Ethernet, partition tables and ext4.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use sysemu_host::{DiskImage, FolderServer, Network, Shares, summarise};
use sysemu_linux::Ext4Volume;

use crate::Parser;
use crate::scratch::{made_by, with_file};

pub const PARSERS: &[Parser] = &[
    Parser { name: "FUSE", samples: fuse_sessions, parse: fuse },
    Parser { name: "Ethernet", samples: ethernet_sessions, parse: ethernet },
    Parser { name: "partition table", samples: partitioned_disks, parse: partitions },
    Parser { name: "ext4", samples: volumes, parse: ext4 },
];

const PRIVATE: &[u8] = b"this is not shared";
const GUEST_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

/// Several messages as one input, each after its length.
fn joined(messages: &[Vec<u8>]) -> Vec<u8> {
    messages.iter().flat_map(|message| [&(message.len() as u16).to_le_bytes(), &message[..]].concat()).collect()
}

fn messages(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = input.split_first_chunk()?;
        let message;
        (message, input) = rest.split_at(rest.len().min(u16::from_le_bytes(*length).into()));
        Some(message)
    })
}

fn fuse_sessions() -> Vec<Vec<u8>> {
    let request = |opcode: u32, node: u64, body: &[u8]| {
        [
            &(40 + body.len() as u32).to_le_bytes()[..],
            &opcode.to_le_bytes(),
            &[9; 8],
            &node.to_le_bytes(),
            &[0; 16],
            body,
        ]
        .concat()
    };
    let extent = [&[0; 16][..], &4096u32.to_le_bytes(), &[0; 20]].concat();
    let visit = |name: &[u8]| {
        let uses = [(3, &[][..]), (5, &[]), (15, &extent), (28, &extent), (1, b"file\0"), (17, &[]), (16, &extent)];
        let mut requests = vec![request(26, 0, &[0; 16]), request(1, 1, b"usr\0"), request(1, 0, name)];
        requests.extend(uses.map(|(opcode, body)| request(opcode, 0, body)));
        joined(&requests)
    };
    [&b"file\0"[..], b"folder\0", b"file-link\0", b"folder-link\0"].map(visit).into()
}

/// A node's number is a hash that no fuzzer would guess, so 0 stands for the node that was looked up last.
fn fuse(input: &[u8]) -> bool {
    with_file("file", PRIVATE, |private| {
        let (root, mut shares) = (private.parent().unwrap(), Shares::default());
        fs::create_dir_all(root.join("usr/folder")).unwrap();
        fs::write(root.join("usr/file"), "shared").unwrap();
        symlink("../file", root.join("usr/file-link")).unwrap();
        symlink("..", root.join("usr/folder-link")).unwrap();
        shares.add_system(root).unwrap();
        let (mut server, mut last, mut has_found) = (FolderServer::new(shares), [0; 8], false);
        for mut request in messages(input).map(Vec::from) {
            request.get_mut(16..24).filter(|node| *node == [0; 8]).into_iter().for_each(|it| it.copy_from_slice(&last));
            let reply = server.answer(&request);
            assert!(!reply.windows(PRIVATE.len()).any(|window| window == PRIVATE));
            if let (Some([1, 0, 0, 0]), Some(node)) = (request.get(4..8), reply.get(16..24)) {
                last.copy_from_slice(node);
                has_found |= last != [0; 8];
            }
        }
        has_found
    })
}

fn ethernet_sessions() -> Vec<Vec<u8>> {
    let frame = |kind: [u8; 2], body: &[u8]| [&[0xff; 6][..], &GUEST_MAC, &kind, body].concat();
    let udp = |payload: &[u8]| {
        let [total, length] = [28, 8].map(|header| (header + payload.len() as u16).to_be_bytes());
        let mut header = [&[0x45, 0][..], &total, &[0, 0, 0, 0, 64, 17, 0, 0], &[0; 4], &[0xff; 4]].concat();
        let sum: u32 = header.as_chunks().0.iter().map(|&word| u32::from(u16::from_be_bytes(word))).sum();
        header[10..12].copy_from_slice(&(!((sum & 0xffff) + (sum >> 16)) as u16).to_be_bytes());
        frame([8, 0], &[&header[..], &[0, 68, 0, 67], &length, &[0, 0], payload].concat())
    };
    let dhcp = |kind: u8| {
        udp(&[&[1, 1, 6, 0][..], &[0; 24], &GUEST_MAC, &[0; 202], &[99, 130, 83, 99, 53, 1, kind, 255]].concat())
    };
    let who_has = [&[0, 1, 8, 0, 6, 4, 0, 1][..], &GUEST_MAC, &[10, 0, 2, 15], &[0; 6], &[10, 0, 2, 2]].concat();
    vec![joined(&[dhcp(1), dhcp(3), frame([8, 6], &who_has)])]
}

/// The gateway forwards no port, so it opens nothing on the host.
fn ethernet(input: &[u8]) -> bool {
    let (mut network, mut replies) = (Network::default(), 0);
    network.send("0.0.0.0:80".parse().unwrap(), b"hello".into());
    for (milliseconds, frame) in (0..).step_by(300).zip(messages(input)) {
        assert!(!summarise(frame).is_empty());
        network.receive(frame.into());
        replies +=
            network.poll(Duration::from_millis(milliseconds)).iter().filter(|it| !summarise(it).is_empty()).count();
    }
    replies > 0
}

fn partitioned_disks() -> Vec<Vec<u8>> {
    let disk = |label: &str| {
        let table = format!("label: {label}\nstart=40, size=8\nstart=48, size=16\n");
        let mut disk = made_by("truncate -s 64K out; PATH=$PATH:/sbin sfdisk -q out <in", table.as_bytes());
        disk[48 * 512 + 0x438..][..2].copy_from_slice(&[0x53, 0xef]);
        disk.truncate(26 << 10);
        disk
    };
    vec![disk("dos"), disk("gpt\nfirst-lba: 34")]
}

fn partitions(disk: &[u8]) -> bool {
    let padded = [disk, &vec![0; disk.len().next_multiple_of(4096) - disk.len()]].concat();
    with_file("disk.img", &padded, |path| DiskImage::open(path).is_ok_and(|disk| disk.root_partition().is_some()))
}

fn volumes() -> Vec<Vec<u8>> {
    let volume = |kind: &str| {
        let tree = "mkdir -p tree/folder; cp in tree/folder/file; truncate -s 64K out";
        let options = "-q -b 1024 -N 16 -O ^has_journal,^resize_inode -d tree out";
        made_by(&format!("{tree}; PATH=$PATH:/sbin mke2fs -t {kind} {options}"), &[7; 14 << 10])
    };
    vec![volume("ext2"), volume("ext4")]
}

fn ext4(volume: &[u8]) -> bool {
    let read = |offset: u64, length| volume.get(usize::try_from(offset).ok()?..)?.get(..length);
    let Some(blocks) = Ext4Volume::open(&read).map(Ext4Volume::map) else { return false };
    (0..volume.len() as u64).step_by(1024).chain([u64::MAX]).for_each(|offset| _ = blocks.use_of(offset));
    true
}
