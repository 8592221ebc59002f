//! The only other machine on the guest's network.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::ops::RangeInclusive;
use std::time::Duration;

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpCidr};

use super::connection::Peer;
use super::dhcp::{self, GATEWAY_ADDRESS, GUEST_ADDRESS, PREFIX_LENGTH};
use super::forward::{Forward, NetworkError};
use super::wire::Wire;

const GATEWAY_MAC: EthernetAddress = EthernetAddress([0x52, 0x55, 10, 0, 2, 2]);
const EPHEMERAL_PORTS: RangeInclusive<u16> = 49_152..=65_535;
const BUFFER_SIZE: usize = 64 << 10;
/// Further clients wait in the host's backlog.
const MAX_CONNECTIONS: usize = 256;

/// The gateway. It answers ARP, DHCP and ping, and opens connections to the guest; it never connects to anything on
/// the guest's behalf.
pub struct Network {
    wire: Wire,
    interface: Interface,
    sockets: SocketSet<'static>,
    dhcp: SocketHandle,
    listeners: Vec<(TcpListener, u16)>,
    connections: Vec<(SocketHandle, Peer)>,
    next_port: u16,
}

impl Default for Network {
    /// A gateway that forwards no port.
    fn default() -> Self {
        let mut wire = Wire::default();
        let mut interface = interface(GATEWAY_MAC, GATEWAY_ADDRESS, &mut wire);
        // Any other address is the guest's too: the wire leads nowhere else.
        interface.routes_mut().add_default_ipv4_route(GUEST_ADDRESS).expect("the table is empty");
        let mut sockets = SocketSet::new(Vec::new());
        Network {
            wire,
            interface,
            dhcp: sockets.add(dhcp::socket()),
            sockets,
            listeners: Vec::new(),
            connections: Vec::new(),
            next_port: *EPHEMERAL_PORTS.start(),
        }
    }
}

impl Network {
    /// Starts listening on the host for each of `forwards`.
    pub fn new(forwards: &[Forward]) -> Result<Self, NetworkError> {
        let listeners = forwards.iter().map(|forward| Ok((forward.listen()?, forward.guest_port)));
        Ok(Network { listeners: listeners.collect::<Result<_, _>>()?, ..Network::default() })
    }

    /// Whether programs on the host can connect, so that the run should keep to the wall clock.
    pub fn is_listening(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// Connects to what is bound to `address` in the guest, and sends `message` and then an end of file.
    /// Returns the port that it leaves from.
    pub fn send(&mut self, mut address: SocketAddrV4, message: Vec<u8>) -> u16 {
        if address.ip().is_unspecified() {
            address.set_ip(GUEST_ADDRESS);
        }
        let port = self.next_port;
        self.connect(address, Peer::Message(message.into()));
        port
    }

    /// Takes a frame that the guest sent. The next `poll` handles it.
    pub fn receive(&mut self, frame: Vec<u8>) {
        self.wire.from_guest.push_back(frame);
    }

    /// Does what is due at this guest time, without blocking. Returns the frames for the guest.
    pub fn poll(&mut self, now: Duration) -> Vec<Vec<u8>> {
        let now = Instant::from_micros(now.as_micros() as i64);
        self.accept();
        self.interface.poll(now, &mut self.wire, &mut self.sockets);
        dhcp::serve(self.sockets.get_mut(self.dhcp));
        self.connections.iter_mut().for_each(|(handle, peer)| peer.relay(self.sockets.get_mut(*handle)));
        self.interface.poll(now, &mut self.wire, &mut self.sockets);
        self.connections.retain(|&(handle, _)| {
            let socket: &Socket = self.sockets.get(handle);
            let finished = socket.state() == State::Closed && !socket.can_recv();
            if finished {
                self.sockets.remove(handle);
            }
            !finished
        });
        std::mem::take(&mut self.wire.to_guest)
    }

    fn accept(&mut self) {
        let is_open = |(handle, _): &&(SocketHandle, Peer)| self.sockets.get::<Socket>(*handle).is_open();
        let room = MAX_CONNECTIONS.saturating_sub(self.connections.iter().filter(is_open).count());
        let waiting = self.listeners.iter().flat_map(|(listener, guest_port)| {
            listener.incoming().map_while(Result::ok).map(|stream| (stream, *guest_port))
        });
        for (stream, guest_port) in waiting.take(room).collect::<Vec<_>>() {
            if stream.set_nonblocking(true).is_ok() {
                self.connect(SocketAddrV4::new(GUEST_ADDRESS, guest_port), Peer::Host(stream));
            }
        }
    }

    fn connect(&mut self, address: SocketAddrV4, peer: Peer) {
        let mut socket = tcp_socket();
        if socket.connect(self.interface.context(), address, (GATEWAY_ADDRESS, self.next_port)).is_ok() {
            self.connections.push((self.sockets.add(socket), peer));
        }
        self.next_port = self.next_port.checked_add(1).unwrap_or(*EPHEMERAL_PORTS.start());
    }
}

fn interface(mac: EthernetAddress, address: Ipv4Addr, wire: &mut Wire) -> Interface {
    let mut interface = Interface::new(Config::new(mac.into()), wire, Instant::ZERO);
    interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(address.into(), PREFIX_LENGTH)]));
    interface
}

fn tcp_socket() -> Socket<'static> {
    let buffer = || SocketBuffer::new(vec![0; BUFFER_SIZE]);
    let mut socket = Socket::new(buffer(), buffer());
    socket.set_nagle_enabled(false);
    socket.set_ack_delay(None);
    socket
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn a_client_that_hangs_up_during_a_download_leaves_nothing_behind() {
        let mut network = Network::new(&[Forward { host_port: 0, guest_port: 80 }]).unwrap();
        drop(TcpStream::connect(network.listeners[0].0.local_addr().unwrap()).unwrap());

        // The guest is a second stack, so its wire has the two directions the other way round.
        let (mut wire, mut sockets) = (Wire::default(), SocketSet::new(Vec::new()));
        let mut guest = interface(EthernetAddress([2, 0, 0, 0, 0, 1]), GUEST_ADDRESS, &mut wire);
        let server = sockets.add(tcp_socket());
        sockets.get_mut::<Socket>(server).listen(80).unwrap();
        for milliseconds in 0..1000 {
            wire.from_guest.extend(network.poll(Duration::from_millis(milliseconds)));
            sockets.get_mut::<Socket>(server).send_slice(&[7; 1000]).ok();
            guest.poll(Instant::from_millis(milliseconds as i64), &mut wire, &mut sockets);
            wire.to_guest.drain(..).for_each(|frame| network.receive(frame));
        }
        assert_eq!((sockets.get::<Socket>(server).state(), network.connections.len()), (State::Closed, 0));
    }
}
