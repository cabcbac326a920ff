//! Passing over a slot whose server is down.

use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, TimedOut};
use std::net::TcpStream;
use std::time::Duration;

use super::Slot;
use crate::common::sys;

/// Short, since a waiter that is busy here looks stopped to the others.
const PATIENCE: Duration = Duration::from_millis(100);

/// The healthy slots; or all, where none is, so that the job itself reports what is wrong.
pub fn worth_taking<'a>(slots: &[&'a Slot]) -> Vec<&'a Slot> {
    let is_healthy = |slot: &&Slot| !slot.endpoint.as_deref().is_some_and(refuses_connections);
    if slots.len() == 1 {
        return slots.to_vec();
    }
    let healthy: Vec<&Slot> = slots.iter().copied().filter(is_healthy).collect();
    if healthy.is_empty() { slots.to_vec() } else { healthy }
}

/// Connects and sends nothing. Only a refusal counts: a server may be slow, or behind a proxy.
pub fn refuses_connections(url: &str) -> bool {
    let Ok(url) = url.parse::<http::Uri>() else { return false };
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let mut was_refused = false;
    for address in sys::resolve(url.host().unwrap_or_default(), port).unwrap_or_default() {
        match TcpStream::connect_timeout(&address, PATIENCE).map_err(|error| error.kind()) {
            Ok(_) | Err(TimedOut) => return false,
            Err(kind) => was_refused |= matches!(kind, ConnectionRefused | HostUnreachable),
        }
    }
    was_refused
}
