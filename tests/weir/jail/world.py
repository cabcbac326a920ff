"""Serves a small made-up internet while the command in argv runs.

Run it in fresh user, mount and network namespaces, with the test's root as its folder.
"""

import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

SET_UP = """
ip link set lo up
ip address add 198.51.100.1/32 dev lo
ip route add local 203.0.113.0/24 dev lo
ip route add local 10.0.0.0/24 dev lo
mkdir -p etc
cp -f /etc/ld.so.cache etc/
cat > etc/hosts <<END
127.0.0.1 localhost rebound.test
203.0.113.1 api.test a.cdn.test other.test
10.0.0.1 mirror.test gpu2
END
echo 'hosts: files mdns4_minimal resolve dns' > etc/nsswitch.conf
ln -sf ../run/resolve/stub-resolv.conf etc/resolv.conf
mount --bind etc /etc
mount -t tmpfs tmpfs /run
mkdir /run/resolve
echo 'nameserver 127.0.0.53' > /run/resolve/stub-resolv.conf
"""


class Site(BaseHTTPRequestHandler):
    """Answers with the address that was reached, the request's target and its body's size."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        address, port = self.connection.getsockname()
        answer = f"{address}:{port} {self.path} {len(body)}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def do_CONNECT(self):
        """As the user's proxy, it plays the server at the tunnel's end too."""
        self.send_response(200)
        self.end_headers()

    def log_request(self, *_):
        with open("requests.log", "a") as log:
            print(self.command, self.path, self.headers.get("Proxy-Authorization", "-"), file=log)


def resolve_names(server):
    """Knows one name: dns.test."""
    while True:
        query, client = server.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        known = question == b"\3dns\4test\0\0\1\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton("203.0.113.9")
        header = query[:2] + b"\x81\x80\0\1\0" + bytes([known]) + b"\0\0\0\0"
        server.sendto(header + question + (record if known else b""), client)


subprocess.run(["sh", "-ec", SET_UP], check=True)
for port in (80, 443, 3128, 8080, 8081):
    Thread(target=ThreadingHTTPServer(("", port), Site).serve_forever, daemon=True).start()
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.53", 53))
Thread(target=resolve_names, args=[resolver], daemon=True).start()
abstract = socket.socket(socket.AF_UNIX)
abstract.bind("\0service")
abstract.listen()
os._exit(subprocess.call(sys.argv[1:]))
