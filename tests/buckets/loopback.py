"""A small HTTP server on loopback that keeps its requests and misbehaves on demand."""

import http.client
import re
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

TIMEOUT = 60


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.target).path)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))

    def matches(self, pattern: str) -> bool:
        return re.search(pattern, f"{self.method} {unquote(self.target)}") is not None


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # "short": hangs up halfway through the body. "stall": falls silent there. "lost": says nothing.
    mishap: str = ""


Serve = Callable[[Request], Reply]
# Gets the request and what would have served it.
Fault = Callable[[Request, Serve], Reply]


def answer(status: int, body: bytes = b"", **headers: str) -> Fault:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda _request, _serve: Reply(status, body, named)


def mishap(kind: str) -> Fault:
    def fault(request: Request, serve: Serve) -> Reply:
        reply = serve(request)
        reply.mishap = kind
        return reply

    return fault


def unharmed(request: Request, serve: Serve) -> Reply:
    return serve(request)


def forward(port: int, request: Request) -> Reply:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    try:
        headers = {**request.headers, "content-length": str(len(request.body))}
        connection.request(request.method, request.target, request.body, headers)
        response = connection.getresponse()
        kept = {name.lower(): value for name, value in response.getheaders()}
        for name in ("connection", "transfer-encoding", "date", "server"):
            kept.pop(name, None)
        return Reply(response.status, response.read(), kept)
    finally:
        connection.close()


class Server(ThreadingHTTPServer):
    def __init__(
        self,
        serve: Serve,
        tls: ssl.SSLContext | None = None,
        *,
        listens: bool = True,
        bound: socket.socket | None = None,
    ) -> None:
        """Unless it `listens`, it refuses connections until `listen` is called."""
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        if bound:
            self.socket.close()
            self.socket = bound
        else:
            self.server_bind()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.serve = serve
        self.host = "{}:{}".format(*self.socket.getsockname())
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.requests: list[Request] = []
        self.faults: list[tuple[str, Fault]] = []
        self.outages: list[tuple[str, Fault]] = []
        self.lock = threading.Lock()
        self.is_listening = False
        if listens:
            self.listen()

    def listen(self) -> None:
        self.server_activate()
        self.is_listening = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def inject(self, pattern: str, *faults: Fault) -> None:
        """Each fault meets one request whose method and decoded target match."""
        with self.lock:
            self.faults += [(pattern, fault) for fault in faults]

    def always(self, pattern: str, fault: Fault) -> None:
        self.outages.append((pattern, fault))

    def seen(self, pattern: str) -> list[Request]:
        return [request for request in self.requests if request.matches(pattern)]

    def reply_to(self, request: Request) -> Reply:
        with self.lock:
            self.requests.append(request)
            due = [entry for entry in self.faults + self.outages if request.matches(entry[0])]
            if due and due[0] in self.faults:
                self.faults.remove(due[0])
        return (due[0][1] if due else unharmed)(request, self.serve)

    def close(self) -> None:
        if self.is_listening:
            self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = TIMEOUT
    server: Server

    def handle_any(self) -> None:
        size = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(size))
        self.close_connection = True
        if len(request.body) < size:
            return
        reply = self.server.reply_to(request)
        if reply.mishap == "lost":
            return
        self.send_response(reply.status)
        for name, value in {"content-length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if reply.mishap else reply.body)
        if reply.mishap == "stall":
            self.rfile.read(1)
        self.close_connection = bool(reply.mishap)

    def __getattr__(self, name: str) -> Callable[[], None]:
        if name.startswith("do_"):
            return self.handle_any
        raise AttributeError(name)

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            return  # Clients get killed.

    def log_message(self, *_arguments: object) -> None:
        pass
