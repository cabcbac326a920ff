//! The user's own proxy, as `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` give it. Its password
//! stays out here.

use std::env;
use std::io::{self, Write};
use std::net::{IpAddr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use percent_encoding::percent_decode_str;

use super::request::{Request, read_head};
use super::{CONNECT_TIMEOUT, connect};
use crate::common::config::jail::address;
use crate::common::jail::Forward;
use crate::common::sys;

pub struct Upstream {
    host: String,
    port: u16,
    /// `user:password`, as the URL has it.
    credentials: Option<String>,
}

impl Upstream {
    pub fn for_request(request: &Request) -> io::Result<Option<Self>> {
        let exceptions = setting("NO_PROXY").unwrap_or_default();
        let mut exceptions = exceptions.split([',', ' ']).filter(|it| !it.is_empty());
        if Forward::is_local(&request.host) || exceptions.any(|it| excepts(it, request)) {
            return Ok(None);
        }
        let name = if request.is_tunnel() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let Some(url) = setting(name).or_else(|| setting("ALL_PROXY")) else { return Ok(None) };
        let unfit = || io::Error::other(format!("{name} is not an http:// proxy"));
        Self::parse(&url).map(Some).ok_or_else(unfit)
    }

    fn parse(url: &str) -> Option<Self> {
        let url: Uri = url.parse().ok()?;
        let authority =
            url.authority().filter(|_| matches!(url.scheme_str(), None | Some("http")))?;
        Some(Self {
            host: authority.host().to_owned(),
            port: authority.port_u16().unwrap_or(80),
            credentials: authority.as_str().rsplit_once('@').map(|(it, _)| it.to_owned()),
        })
    }

    /// A header line, or nothing.
    pub fn authorization(&self) -> String {
        let Some(credentials) = &self.credentials else { return String::new() };
        let decoded: Vec<u8> = percent_decode_str(credentials).collect();
        format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(decoded))
    }

    /// A connection to the proxy, with the tunnel open if `request` asks for one.
    pub fn connect(&self, request: &Request) -> io::Result<TcpStream> {
        let mut proxy = connect(&sys::resolve(&self.host, self.port)?)?;
        if !request.is_tunnel() {
            return Ok(proxy);
        }
        proxy.write_all(&request.head_for(Some(self)))?;
        proxy.set_read_timeout(Some(2 * CONNECT_TIMEOUT))?;
        let head = read_head(&proxy)?;
        proxy.set_read_timeout(None)?;
        let head = String::from_utf8_lossy(&head);
        match head.split_whitespace().nth(1).and_then(|status| status.parse::<u16>().ok()) {
            Some(200..300) => Ok(proxy),
            Some(status) => Err(io::Error::other(format!("your proxy answered {status}"))),
            None => Err(io::Error::other("your proxy does not speak HTTP")),
        }
    }
}

/// The lower-case name wins, as in curl.
fn setting(name: &str) -> Option<String> {
    let names = [name.to_ascii_lowercase(), name.to_owned()];
    names.iter().flat_map(env::var).find(|value| !value.is_empty())
}

/// An entry of `NO_PROXY` is `*`, a domain with its subdomains, `host:port` or a range of addresses.
fn excepts(entry: &str, request: &Request) -> bool {
    if let (Some((base, bits)), Some(ip)) = (entry.split_once('/'), address(&request.host)) {
        return address(base)
            .zip(bits.parse().ok())
            .is_some_and(|(base, bits)| share(base, ip, bits));
    }
    let entry = entry.to_ascii_lowercase();
    let domain = entry.strip_suffix(&format!(":{}", request.port)).unwrap_or(&entry);
    let domain = domain.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    let host = request.host.trim_matches(['[', ']']);
    entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
}

/// Whether two addresses have their first `bits` in common.
fn share(a: IpAddr, b: IpAddr, bits: u32) -> bool {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        _ => false,
    }
}
