"""An HTTP proxy between two ports of loopback, which counts requests, delays them and makes them fail."""

import contextlib
import enum
import fcntl
import http.client
import os
import re
import socket
import socketserver
import threading
import time
from dataclasses import dataclass
from urllib.parse import unquote

PIPE_BYTES = 1 << 20


class Fault(enum.Enum):
    THROTTLE = "answers 503"
    DENY = "answers 403"
    STALL = "never answers"
    CUT = "closes the connection halfway through the answer"
    LOSE = "passes the request on, and closes the connection in place of the answer"


@dataclass
class Request:
    method: str
    target: str  # Decoded.
    headers: dict


def send_unpaced(listener):
    """Where BBR is the default, its timer for each packet costs more than the bytes. Loopback needs no pacing."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


def read_head(connection):
    """Takes no byte of the body. Returns the raw head and its headers; the head is empty once the peer has closed."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        seen = connection.recv(16384, socket.MSG_PEEK)
        if not seen:
            return b"", {}
        end = (head + seen).find(b"\r\n\r\n")
        head += connection.recv(len(seen) if end < 0 else end + 4 - len(head))
    pairs = (line.partition(":") for line in head.decode("latin-1").split("\r\n")[1:-2])
    return head, {name.lower(): value.strip() for name, _, value in pairs}


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.upstream = None
        self.pipe = os.pipe()
        with contextlib.suppress(OSError):
            fcntl.fcntl(self.pipe[1], fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        with contextlib.suppress(OSError, http.client.HTTPException):
            while self.relay_one():
                pass
        for descriptor in self.pipe:
            os.close(descriptor)
        if self.upstream:
            self.upstream.close()

    def splice(self, source, target, length):
        """Inside the kernel, so that the proxy takes little of the time that it measures."""
        while length > 0:
            taken = os.splice(source.fileno(), self.pipe[1], min(length, PIPE_BYTES))
            if not taken:
                raise ConnectionResetError
            length -= taken
            while taken:
                taken -= os.splice(self.pipe[0], target.fileno(), taken)

    def refuse(self, status, code):
        body = f"<Error><Code>{code}</Code></Error>".encode()
        self.request.sendall(b"HTTP/1.1 %d No\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % (status, len(body)))
        self.request.sendall(body)

    def relay_one(self):
        proxy = self.server.proxy
        head, headers = read_head(self.request)
        if not head:
            return False
        method, target, _ = head.decode("latin-1").split(" ", 2)
        length = int(headers.get("content-length", 0))
        body = self.request.recv(length, socket.MSG_WAITALL) if length else b""
        if len(body) < length:
            return False
        request = Request(method, unquote(target), headers)
        proxy.requests.append(request)
        fault = proxy.rule(request)
        time.sleep(proxy.latency)
        if fault in (Fault.THROTTLE, Fault.DENY):
            self.refuse(*((503, "SlowDown") if fault is Fault.THROTTLE else (403, "AccessDenied")))
        elif fault is Fault.STALL:
            self.request.recv(1)
        else:
            return self.forward(head + body, method, fault)
        return False

    def forward(self, request, method, fault):
        if not self.upstream:
            self.upstream = socket.create_connection(("127.0.0.1", self.server.target_port))
            self.upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.upstream.sendall(request)
        head, headers = read_head(self.upstream)
        if not head or fault is Fault.LOSE:
            return False
        # A name node's redirect to a data node must come back here too.
        head = re.sub(rb"(?i)(?<=\nlocation: http://)[^:/]+:(\d+)", self.server.proxy.detour, head)
        has_body = method != "HEAD" and head.split()[1] != b"204"
        length = int(headers.get("content-length", 0)) if has_body else 0
        if fault is Fault.CUT:
            if length > 1:
                self.request.sendall(head)
                self.splice(self.upstream, self.request, length // 2)
            return False
        self.request.sendall(head)
        self.splice(self.upstream, self.request, length)
        is_chunked = "chunked" in headers.get("transfer-encoding", "")
        if has_body and "content-length" not in headers:
            tail = b""
            while not (is_chunked and tail.endswith(b"0\r\n\r\n")) and (piece := self.upstream.recv(PIPE_BYTES)):
                self.request.sendall(piece)
                tail = (tail + piece)[-8:]
            if not is_chunked:
                return False
        return headers.get("connection", "").lower() != "close"


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


class Proxy:
    """`rule` sees each request before it is passed on, and returns a Fault or None."""

    def __init__(self, target_port, latency=0.0):
        self.latency, self.requests, self.rule = latency, [], lambda request: None
        self._listeners, self._lock = {}, threading.Lock()
        self.port = self._listen(target_port)

    def _listen(self, target_port):
        with self._lock:
            if target_port not in self._listeners:
                listener = self._listeners[target_port] = Listener(("127.0.0.1", 0), Relay)
                send_unpaced(listener.socket)
                listener.proxy, listener.target_port = self, target_port
                threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
            return self._listeners[target_port].server_address[1]

    def detour(self, match):
        return b"127.0.0.1:%d" % self._listen(int(match[1]))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for listener in self._listeners.values():
            listener.shutdown()
            listener.server_close()
