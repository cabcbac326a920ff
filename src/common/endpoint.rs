//! Whether a model server is there.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::config::jail::address;

/// Only a refusal counts, and only from an address: a name may resolve for a proxy alone.
pub fn refuses_connections(url: &str) -> bool {
    let Ok(url) = url.parse::<http::Uri>() else { return false };
    let host = url.host().unwrap_or_default();
    let hosts = if host == "localhost" { vec!["127.0.0.1", "::1"] } else { vec![host] };
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let refuses = |ip| {
        TcpStream::connect_timeout(&SocketAddr::new(ip, port), Duration::from_millis(500))
            .is_err_and(|error| error.kind() != ErrorKind::TimedOut)
    };
    hosts.into_iter().all(|host| address(host).is_some_and(refuses))
}
