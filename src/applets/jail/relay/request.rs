//! A request to an HTTP proxy (RFC 9112, section 3.2): a tunnel, or plain HTTP with a whole URL.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use http::Uri;

use super::upstream::Upstream;
use crate::common::config::jail::is_host;

const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 128;

/// The relay writes these itself, or they concern only the hop to it.
const OWN_HEADERS: [&str; 6] = [
    "host",
    "connection",
    "keep-alive",
    "content-length",
    "proxy-connection",
    "proxy-authorization",
];

pub struct Request {
    /// In lower case.
    pub host: String,
    pub port: u16,
    method: String,
    path: String,
    /// Names in lower case.
    headers: Vec<(String, Vec<u8>)>,
}

impl Request {
    pub fn read(from: impl Read) -> Option<Self> {
        let head = read_head(from).ok()?;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok().filter(httparse::Status::is_complete)?;
        let (method, target) = (parsed.method?, parsed.path?.parse::<Uri>().ok()?);
        let port = match (method, target.scheme_str()) {
            ("CONNECT", None) => target.port_u16()?,
            (_, Some("http")) if method != "CONNECT" => target.port_u16().unwrap_or(80),
            _ => return None,
        };
        let host = target.host()?.trim_end_matches('.').to_ascii_lowercase();
        let headers = parsed.headers.iter();
        is_host(&host).then(|| Self {
            host,
            port,
            method: method.to_owned(),
            path: target.path_and_query().map_or("/".into(), ToString::to_string),
            headers: headers.map(|it| (it.name.to_ascii_lowercase(), it.value.to_vec())).collect(),
        })
    }

    pub fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// `None` for a body that comes in chunks.
    pub fn body_length(&self) -> Option<u64> {
        let is_chunked = self.header("transfer-encoding").is_some();
        (!is_chunked).then(|| self.stated_length().unwrap_or(0))
    }

    fn stated_length(&self) -> Option<u64> {
        str::from_utf8(self.header("content-length")?).ok()?.parse().ok()
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_slice())
    }

    /// The head to send on. It is written anew, so the next hop reads just what was checked.
    pub fn head_for(&self, upstream: Option<&Upstream>) -> Vec<u8> {
        let Self { host, port, method, path, .. } = self;
        let authorization = upstream.map(Upstream::authorization).unwrap_or_default();
        let authority =
            if *port == 80 && !self.is_tunnel() { host.clone() } else { format!("{host}:{port}") };
        let target = match upstream {
            _ if self.is_tunnel() => authority.clone(),
            Some(_) => format!("http://{authority}{path}"),
            None => path.clone(),
        };
        let mut head =
            format!("{method} {target} HTTP/1.1\r\nHost: {authority}\r\n{authorization}");
        if self.is_tunnel() {
            return (head + "\r\n").into();
        }
        head += "Connection: close\r\n";
        if let Some(length) = self.stated_length().and(self.body_length()) {
            head += &format!("Content-Length: {length}\r\n");
        }
        let mut head = Vec::from(head);
        for (name, value) in self.headers.iter().filter(|(it, _)| !OWN_HEADERS.contains(&&**it)) {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        head
    }
}

/// Reads through the blank line, and not a byte of what follows it.
pub fn read_head(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut head = vec![];
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() == LONGEST_HEAD {
            return Err(io::Error::other("the HTTP head is too long"));
        }
        let mut byte = [0];
        from.read_exact(&mut byte)?;
        head.extend(byte);
    }
    Ok(head)
}

pub fn reply(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n");
    client.write_all(format!("{head}Content-Type: text/plain\r\n\r\n{text}\n").as_bytes())
}
