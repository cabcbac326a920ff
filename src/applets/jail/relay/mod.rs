//! The only way out of a jail's network: listeners on its loopback, served from outside.
//!
//! Resolving a name blocks, so each connection has threads of its own.

mod policy;
mod request;
mod upstream;

use std::collections::HashSet;
use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::common::config::jail::HostPattern;
use crate::common::error::{Context, Result};
use crate::common::jail::{Event, Forward, Network, Reporter};
use crate::common::sys;
use policy::Permit;
use request::Request;
use upstream::Upstream;

/// The HTTP proxy that the jail's variables name. The port is past those handed out at random.
pub const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61080);

const MOST_CONNECTIONS: usize = 256;
const MOST_REPORTED: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER: usize = 64 << 10;

struct Relay {
    network: Network,
    reporter: Reporter,
    reported: Mutex<HashSet<String>>,
    connections: Mutex<usize>,
    connection_closed: Condvar,
}

enum Failure {
    Refused,
    Unreachable(io::Error),
}

/// Where to listen: the proxy, then each forward.
pub fn addresses(network: &Network) -> Vec<SocketAddr> {
    if !network.is_relayed() {
        return vec![];
    }
    [PROXY].into_iter().chain(network.forwards().iter().map(|forward| forward.inside)).collect()
}

/// Serves listeners at `addresses` for as long as this process lives.
pub fn start(network: &Network, listeners: Vec<OwnedFd>, reporter: &Reporter) -> Result<()> {
    let relay = Arc::new(Relay {
        network: network.clone(),
        reporter: reporter.clone(),
        reported: Mutex::default(),
        connections: Mutex::default(),
        connection_closed: Condvar::new(),
    });
    let forwards = [None].into_iter().chain(network.forwards().into_iter().map(Some));
    for (listener, forward) in listeners.into_iter().zip(forwards) {
        let relay = relay.clone();
        let accept = move || relay.accept(&listener.into(), forward.as_ref());
        thread::Builder::new().spawn(accept).context("cannot start the relay")?;
    }
    Ok(())
}

impl Relay {
    fn accept(&self, listener: &TcpListener, forward: Option<&Forward>) {
        thread::scope(|scope| {
            for client in listener.incoming() {
                let Ok(client) = client else {
                    // Out of descriptors: the client waits in the backlog until some are free.
                    thread::sleep(Duration::from_millis(50));
                    continue;
                };
                let seat = self.take_seat();
                // However it fails, the client sees its connection close.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    let _seat = seat;
                    match forward {
                        Some(forward) => self.serve_forward(&client, forward),
                        None => self.serve_proxy(&client),
                    }
                });
            }
        });
    }

    fn take_seat(&self) -> Seat<'_> {
        let is_full = |count: &mut usize| *count >= MOST_CONNECTIONS;
        let count = self.connection_closed.wait_while(lock(&self.connections), is_full);
        *count.unwrap_or_else(PoisonError::into_inner) += 1;
        Seat(self)
    }

    fn serve_forward(&self, client: &TcpStream, forward: &Forward) -> io::Result<()> {
        match sys::resolve(&forward.host, forward.port).and_then(|found| connect(&found)) {
            Ok(server) => splice(client, client, &server, true),
            Err(error) => {
                self.report(&Failure::Unreachable(error), &forward.host, forward.port);
                // A reset is the nearest thing to the refusal that the relay got.
                Ok(rustix::net::sockopt::set_socket_linger(client, Some(Duration::ZERO))?)
            }
        }
    }

    fn serve_proxy(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut incoming = BufReader::new(client);
        let Some(request) = Request::read(&mut incoming) else {
            return request::reply(client, "400 Bad Request", "this is weir's HTTP proxy");
        };
        let (server, upstream) = match self.reach(&request) {
            Ok(reached) => reached,
            Err(failure) => {
                let (status, reason) = self.report(&failure, &request.host, request.port);
                return request::reply(client, status, &reason);
            }
        };
        if request.is_tunnel() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            return splice(incoming, client, &server, true);
        }
        // A second request on this connection would reach the user's proxy unchecked.
        let body = match (request.body_length(), &upstream) {
            (Some(length), _) => length,
            (None, None) => u64::MAX,
            (None, Some(_)) => return request::reply(client, "411 Length Required", "no length"),
        };
        (&server).write_all(&request.head_for(upstream.as_ref()))?;
        splice(incoming.take(body), client, &server, false)
    }

    /// Connects to the request's destination, or to the user's own proxy if it goes by that.
    fn reach(&self, request: &Request) -> Result<(TcpStream, Option<Upstream>), Failure> {
        let (host, port) = (request.host.as_str(), request.port);
        let permit = Permit::of(&self.network, host, port).ok_or(Failure::Refused)?;
        // What is checked is what gets connected to, so a second answer cannot differ.
        let covered = |found: Vec<SocketAddr>| {
            let is_covered = found.iter().all(|address| permit.covers(address.ip()));
            is_covered.then_some(found).ok_or(Failure::Refused)
        };
        let Some(upstream) = Upstream::for_request(request)? else {
            return Ok((connect(&covered(sys::resolve(host, port)?)?)?, None));
        };
        // Often only the proxy can resolve a name, and one that the config has needs no check.
        if permit == Permit::Public {
            covered(sys::resolve(host, port).unwrap_or_default())?;
        }
        Ok((upstream.connect(request)?, Some(upstream)))
    }

    /// Records a failure, and returns the status and text to tell the client.
    fn report(&self, failure: &Failure, host: &str, port: u16) -> (&'static str, String) {
        let name = String::from(HostPattern::exact(host, port));
        let (status, reason, event) = match failure {
            Failure::Refused => (
                "403 Forbidden",
                format!("weir's jail refused {name}: see allow_hosts in its config"),
                Event::RefusedHost(name),
            ),
            Failure::Unreachable(error) => (
                "502 Bad Gateway",
                format!("weir's relay cannot reach {name}: {error}"),
                Event::UnreachableHost(name),
            ),
        };
        let mut reported = lock(&self.reported);
        if reported.len() < MOST_REPORTED && reported.insert(reason.clone()) {
            tracing::info!("{reason}");
            self.reporter.record(&event);
        }
        (status, reason)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

/// One of the connections that the relay serves at a time.
struct Seat<'a>(&'a Relay);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        *lock(&self.0.connections) -= 1;
        self.0.connection_closed.notify_one();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIMEOUT));
    }
    outcome
}

/// Copies both ways until the server has finished. In a tunnel, the client's end is passed on.
fn splice(
    outgoing: impl Read + Send,
    client: &TcpStream,
    server: &TcpStream,
    is_tunnel: bool,
) -> io::Result<()> {
    // A model's answer streams in small pieces, which must not wait for one another.
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            if pour(outgoing, server).is_err() {
                server.shutdown(Shutdown::Both)
            } else if is_tunnel {
                server.shutdown(Shutdown::Write)
            } else {
                Ok(())
            }
        })?;
        let is_whole = pour(server, client).is_ok();
        client.shutdown(if is_whole && is_tunnel { Shutdown::Write } else { Shutdown::Both })
    })
}

fn pour(from: impl Read, mut to: &TcpStream) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(BUFFER, from), &mut to)
}
