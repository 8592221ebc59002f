//! What the host plugs into a PC: its folders, a disk image and the network.

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sysemu_core::{Channel, Input, Nanos, Output};
use sysemu_host::{DiskImage, FolderServer, Network, PartedMessage, Shares};
use sysemu_pc::{DiskRequest, tcp_payload};
use sysemu_replay::{Recorder, Recording};
use sysemu_taint::Source;

use crate::config::Hardware;
use crate::piece::Piece;
use crate::throttle::Throttle;

/// The guest time between two looks at the host's sockets.
const NETWORK_SLICE: Duration = Duration::from_millis(5);
/// The name of an attachment.
const DISK_FINGERPRINT: &str = "disk";

/// Answers the devices' requests through the recorder, so that a replay needs none of this.
#[derive(Default)]
pub struct Peripherals {
    folders: FolderServer,
    disk: Option<DiskImage>,
    /// That of the disk, until the recording has it.
    fingerprint: Option<u64>,
    network: Network,
    /// What has been sent to the guest, with the source of each part.
    messages: Vec<(PartedMessage, Vec<Option<Source>>)>,
    throttle: Option<Throttle>,
    /// If present, gets a copy of all that the guest reads from the host's folders and disk.
    pub tap: Option<Vec<Vec<u8>>>,
    /// While there is a tap, the frames in which the guest has sent tainted bytes.
    pub tainted_frames: Vec<Output>,
}

impl Peripherals {
    /// Opens the disk image and starts listening on the forwarded ports.
    pub fn open(hardware: &Hardware, shares: Shares) -> Result<Self> {
        let (disk, network) = (hardware.open_disk()?, Network::new(&hardware.forwards)?);
        let fingerprint = disk.as_ref().map(DiskImage::fingerprint).transpose()?;
        Ok(Self { folders: FolderServer::new(shares), disk, fingerprint, network, ..Self::default() })
    }

    /// The server of the host's folders, for copies of the machine that run on without a recorder.
    pub fn into_folders(self) -> FolderServer {
        self.folders
    }

    /// Refuses another disk image than the one that `recording` has read from.
    pub fn check_disk_of(&self, recording: &Recording) -> Result<()> {
        let recorded = recording.attachment(DISK_FINGERPRINT)?;
        ensure!(
            recorded.zip(self.fingerprint).is_none_or(|(recorded, own)| recorded == own.to_le_bytes()),
            "the recorded machine had another disk image, or the image has changed since; name the same one with --disk"
        );
        Ok(())
    }

    /// How long the guest may run before the host's sockets need a look.
    pub fn longest_slice(&self) -> Duration {
        if self.network.is_listening() { NETWORK_SLICE } else { Duration::MAX }
    }

    /// Connects to an address in the guest, and sends `pieces` as one message.
    pub fn send(&mut self, address: SocketAddrV4, pieces: &[Piece]) {
        let port = self.network.send(address, pieces.iter().flat_map(|piece| &piece.bytes).copied().collect());
        let message = PartedMessage::new(port, pieces.iter().map(|piece| piece.bytes.len()));
        self.messages.push((message, pieces.iter().map(|piece| piece.source.clone()).collect()));
    }

    /// Answers the requests among `outputs`, and passes frames both ways.
    pub fn serve(&mut self, outputs: &[Output], recorder: &mut Recorder) -> Result<()> {
        if outputs.iter().any(|output| output.channel == Channel::Disk)
            && let Some(fingerprint) = self.fingerprint.take()
        {
            recorder.attach(DISK_FINGERPRINT, fingerprint.to_le_bytes().into())?;
        }
        let now = recorder.machine().now();
        let mut input = |channel, bytes, source| recorder.input(Input { processor: 0, channel, bytes }, source);
        for output in outputs {
            let answer = match output.channel {
                Channel::Filesystem => self.folders.answer(&output.bytes),
                Channel::Disk => self.read_disk(&output.bytes)?,
                Channel::Network => {
                    self.network.receive(output.bytes.clone());
                    self.tainted_frames.extend((self.tap.is_some() && !output.tags.is_empty()).then(|| output.clone()));
                    continue;
                }
                _ => continue,
            };
            self.tap.iter_mut().for_each(|tap| tap.push(answer.clone()));
            input(output.channel, answer, None)?;
        }
        self.keep_to_wall_clock(now);
        for frame in self.network.poll(Duration::from_nanos(now.0)) {
            match self.messages.iter_mut().find_map(|(message, sources)| Some((message.split(&frame)?, sources))) {
                Some((frames, sources)) => {
                    for (part, frame) in frames {
                        input(Channel::Network, frame, sources[part].clone())?;
                    }
                }
                None => {
                    let source = tcp_payload(&frame).map(|_| Source::Network);
                    input(Channel::Network, frame, source)?;
                }
            }
        }
        Ok(())
    }

    fn read_disk(&self, request: &[u8]) -> Result<Vec<u8>> {
        let disk = self.disk.as_ref().context("the guest reads its disk; name the image with --disk")?;
        let request = DiskRequest::parse(request).context("the disk made a malformed request")?;
        Ok(disk.read(request.offset, request.length as usize)?)
    }

    /// A client on the host lives by the wall clock, so the guest must not skip its sleep.
    fn keep_to_wall_clock(&mut self, now: Nanos) {
        if self.network.is_listening() {
            let throttle = self.throttle.get_or_insert_with(|| Throttle::new(Instant::now(), now));
            std::thread::sleep(throttle.lead(Instant::now(), now));
        }
    }
}
