//! Host names, in a static binary.

use std::ffi::{c_char, c_int};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Once;

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Asks `/etc/hosts` and DNS alone: loading any other NSS module can crash a static binary.
pub fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    static BUILT_IN_ONLY: Once = Once::new();
    BUILT_IN_ONLY.call_once(|| {
        // SAFETY: both are C strings that live for good, and no lookup has started yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    });
    // A URL puts an IPv6 address in brackets.
    Ok((host.trim_matches(['[', ']']), port).to_socket_addrs()?.collect())
}
