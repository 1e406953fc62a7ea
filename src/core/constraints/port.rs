//! A port that a task holds on its node.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::core::scalar::{FromScalar, scalar_type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// Written `443`, `53/UDP` or `10.0.0.1:443`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Protocol,
    /// `None` for every address of the node.
    pub address: Option<IpAddr>,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && self.address.zip(other.address).is_none_or(|(own, other)| own == other)
    }
}

impl FromStr for HostPort {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not {}", Self::EXPECTED);
        let (place, protocol) = text.split_once('/').unwrap_or((text, "TCP"));
        let protocol = match protocol.to_ascii_uppercase().as_str() {
            "TCP" => Protocol::Tcp,
            "UDP" => Protocol::Udp,
            "SCTP" => Protocol::Sctp,
            _ => return Err(invalid()),
        };
        let (address, port) = match place.parse::<SocketAddr>() {
            Ok(socket) => (Some(socket.ip()), socket.port()),
            Err(_) => (None, place.parse().map_err(|_| invalid())?),
        };
        // The Kubernetes scheduler takes 0.0.0.0 for every address, and `::` for just another one.
        let address = address.filter(|address| !(address.is_ipv4() && address.is_unspecified()));
        if port == 0 { Err(invalid()) } else { Ok(Self { port, protocol, address }) }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            Some(address) => SocketAddr::new(address, self.port).fmt(f)?,
            None => self.port.fmt(f)?,
        }
        f.write_str(match self.protocol {
            Protocol::Tcp => "",
            Protocol::Udp => "/UDP",
            Protocol::Sctp => "/SCTP",
        })
    }
}

impl Serialize for HostPort {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl FromScalar for HostPort {
    const EXPECTED: &str = "a port such as 443, 53/UDP or 10.0.0.1:443";
}
scalar_type!(HostPort, ["number", "string"]);
