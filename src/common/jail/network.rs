//! Where a jail may connect, and at which addresses it finds those places.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::Uri;
use serde::{Deserialize, Serialize};

use crate::common::config::jail::{HostPattern, Reach, address};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    pub reach: Reach,
    /// The URL of a model server.
    pub endpoint: Option<String>,
    pub allow_hosts: Vec<HostPattern>,
    /// Runs the relay even where it allows nothing, to learn what the command wanted.
    pub notes_refusals: bool,
}

/// A port on the jail's loopback that leads to one place outside, for clients that know no proxy.
#[derive(Clone)]
pub struct Forward {
    pub inside: SocketAddr,
    pub host: String,
    pub port: u16,
}

impl Network {
    pub fn is_closed(&self) -> bool {
        !self.has_hosts() && self.endpoint.is_none() && !self.notes_refusals
    }

    /// Whether it leads anywhere but to the endpoint.
    pub fn has_hosts(&self) -> bool {
        self.reach != Reach::None || !self.allow_hosts.is_empty()
    }

    pub fn is_relayed(&self) -> bool {
        self.reach != Reach::Host && !self.is_closed()
    }

    /// Whether the config names this destination, as the endpoint or in `allow_hosts`.
    pub fn names(&self, host: &str, port: u16) -> bool {
        self.endpoint_parts().is_some_and(|(_, own, own_port)| own == host && own_port == port)
            || self.allow_hosts.iter().any(|pattern| pattern.matches(host, port))
    }

    /// The endpoint and the allowed ports of the host's loopback.
    pub fn forwards(&self) -> Vec<Forward> {
        let local = self.allow_hosts.iter().filter(|pattern| Forward::is_local(&pattern.host));
        let local = local.filter_map(|pattern| Some(Forward::to(&pattern.host, pattern.port?)));
        let mut forwards: Vec<_> = self.endpoint_forward().into_iter().chain(local).collect();
        forwards.sort_by_key(|forward| forward.inside);
        forwards.dedup_by_key(|forward| forward.inside);
        forwards
    }

    /// The URL to give a client inside. It differs from `endpoint` only where the jail cannot
    /// take over the address: another machine's IP address, or a port below 1024.
    pub fn endpoint_inside(&self) -> Option<String> {
        let endpoint = self.endpoint.as_ref()?;
        let Some(forward) = self.endpoint_forward().filter(|it| !it.keeps_its_address()) else {
            return Some(endpoint.clone());
        };
        let authority = match address(&forward.host) {
            Some(_) => forward.inside.to_string(),
            None => format!("{}:{}", forward.host, forward.inside.port()),
        };
        let (url, ..) = self.endpoint_parts()?;
        Some(endpoint.replacen(url.authority()?.as_str(), &authority, 1))
    }

    /// A remote HTTPS server needs its own name and port in the URL, so it goes by the proxy.
    fn endpoint_forward(&self) -> Option<Forward> {
        let (url, host, port) = self.endpoint_parts().filter(|_| self.is_relayed())?;
        (url.scheme_str() == Some("http") || Forward::is_local(&host))
            .then(|| Forward::to(&host, port))
    }

    fn endpoint_parts(&self) -> Option<(Uri, String, u16)> {
        let url: Uri = self.endpoint.as_ref()?.parse().ok()?;
        let usual_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
        let (host, port) = (url.host()?.to_ascii_lowercase(), url.port_u16().unwrap_or(usual_port));
        Some((url, host, port))
    }
}

impl Forward {
    fn to(host: &str, port: u16) -> Self {
        let ip = address(host).filter(IpAddr::is_loopback).unwrap_or(LOOPBACK);
        // Nothing in a jail has the privilege to listen on a low port.
        let inside = SocketAddr::new(ip, if port < 1024 { port + 10_000 } else { port });
        Self { inside, host: host.to_owned(), port }
    }

    /// Whether the same host and port lead there from inside.
    pub fn keeps_its_address(&self) -> bool {
        self.inside.port() == self.port
            && (Self::is_local(&self.host) || address(&self.host).is_none())
    }

    /// Whether `host` is a way to write this machine's loopback.
    pub fn is_local(host: &str) -> bool {
        host == "localhost"
            || address(host).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}
