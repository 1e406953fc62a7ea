//! Free ports on loopback.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use uuid::Uuid;

/// Below the ports that Linux and macOS give to outgoing connections, so that none of those takes
/// a server's port while it restarts.
const PORTS: Range<u16> = 10_000..32_000;

/// A port that nothing listens on now. It is drawn at random, so that processes that start
/// together do not race for the same one.
pub fn free_port() -> io::Result<u16> {
    let skipped = (Uuid::new_v4().as_fields().0 as usize) % PORTS.len();
    let mut ports = PORTS.cycle().skip(skipped).take(PORTS.len());
    ports
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or_else(|| io::Error::new(io::ErrorKind::AddrInUse, "no port on 127.0.0.1 is free"))
}
