//! Passing over a slot whose server is down.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use http::Uri;

use super::Slot;
use crate::common::sys;

/// A server that is slower than this is given the benefit of the doubt.
const PATIENCE: Duration = Duration::from_millis(50);

/// The healthy slots; or all, where none is, so that the job itself reports what is wrong.
pub fn worth_taking<'a>(slots: &[&'a Slot]) -> Vec<&'a Slot> {
    let is_healthy = |slot: &&Slot| !slot.endpoint.as_deref().is_some_and(refuses_connections);
    if slots.len() == 1 {
        return slots.to_vec();
    }
    let healthy: Vec<&Slot> = slots.iter().copied().filter(is_healthy).collect();
    if healthy.is_empty() { slots.to_vec() } else { healthy }
}

/// Connects to the URL's host, and sends nothing.
pub fn refuses_connections(url: &str) -> bool {
    let Ok(url) = url.parse::<Uri>() else { return false };
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let addresses = sys::resolve(url.host().unwrap_or_default(), port).unwrap_or_default();
    addresses.iter().all(|address| {
        TcpStream::connect_timeout(address, PATIENCE)
            .is_err_and(|e| e.kind() != ErrorKind::TimedOut)
    })
}
