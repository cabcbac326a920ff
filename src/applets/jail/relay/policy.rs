//! Which destinations the relay serves: first by name, then by the addresses behind it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nix::ifaddrs::getifaddrs;

use crate::common::config::jail::{Reach, address};
use crate::common::jail::{Forward, Network};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    /// The config spells out this very address.
    Exact,
    /// The config has the name. It may be a private mirror, but must not lead to the loopback.
    Named,
    Public,
}

impl Permit {
    pub fn of(network: &Network, host: &str, port: u16) -> Option<Self> {
        if network.names(host, port) {
            let is_exact = address(host).is_some() || Forward::is_local(host);
            return Some(if is_exact { Self::Exact } else { Self::Named });
        }
        // The user's proxy would resolve a bare or `.localhost` name within its own network.
        let is_public = match address(host) {
            Some(ip) => is_public(ip),
            None => host.contains('.') && !host.ends_with(".localhost"),
        };
        (network.reach == Reach::Public && is_public).then_some(Self::Public)
    }

    pub fn covers(self, ip: IpAddr) -> bool {
        match self {
            Self::Exact => true,
            Self::Named => !is_next_door(ip),
            Self::Public => is_public(ip) && !is_own(ip),
        }
    }
}

/// Loopback, or on the local link, where clouds serve a machine its credentials.
fn is_next_door(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => is_public_v4(ip),
        IpAddr::V6(ip) => is_public_v6(ip),
    }
}

/// By IANA's special-purpose registries. The ranges for documentation lead nowhere, and stay in.
fn is_public_v4(ip: Ipv4Addr) -> bool {
    let is_special = matches!(
        ip.octets(),
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..]
    );
    !(is_special || ip.is_private() || ip.is_loopback() || ip.is_link_local())
}

fn is_public_v6(ip: Ipv6Addr) -> bool {
    match ip.segments() {
        // NAT64 carries an IPv4 address in its last bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from_bits(ip.to_bits() as u32)),
        // Teredo and 6to4 tunnel to one.
        [0x2001, 0, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// A public address may be this host's own, with its services behind it.
fn is_own(ip: IpAddr) -> bool {
    let Ok(interfaces) = getifaddrs() else { return true };
    interfaces.filter_map(|interface| interface.address).any(|own| match ip.to_canonical() {
        IpAddr::V4(ip) => own.as_sockaddr_in().is_some_and(|own| own.ip() == ip),
        IpAddr::V6(ip) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == ip),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(reach: Reach, allow_hosts: &[&str]) -> Network {
        let allow_hosts = allow_hosts.iter().map(|host| host.parse().unwrap()).collect();
        Network { reach, allow_hosts, ..Network::default() }
    }

    #[test]
    fn a_pattern_permits_its_own_names_and_ports_alone() {
        let network = network(Reach::None, &["API.example.com", "*.cdn.test", "db.test:5432"]);
        let permits = |host, port| Permit::of(&network, host, port).is_some();
        assert!(permits("api.example.com", 443) && permits("api.example.com", 80));
        assert!(permits("a.b.cdn.test", 443) && permits("db.test", 5432));
        assert!(!permits("api.example.com", 22) && !permits("db.test", 443));
        assert!(!permits("cdn.test", 443) && !permits("evilcdn.test", 443));
        assert!(!permits("api.example.com.evil.test", 443));
    }

    #[test]
    fn public_leaves_out_every_inward_range() {
        let inward = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 \
            224.0.0.1 255.255.255.255 ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 \
            64:ff9b::a00:1 2002:7f00:1::1";
        for ip in inward.split(' ') {
            assert!(!is_public(ip.parse().unwrap()), "{ip}");
        }
        for ip in ["203.0.113.5", "2001:db8::1", "64:ff9b::cb00:7105"] {
            assert!(is_public(ip.parse().unwrap()), "{ip}");
        }
    }
}
