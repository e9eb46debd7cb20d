"""A small S3 in this process, for tests that must be quick or need what a real server will not do on request.
It checks each signature with botocore's signer."""

import contextlib
import hashlib
import http.server
import mmap
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from email.utils import formatdate
from urllib.parse import parse_qsl, quote_plus, unquote
from xml.sax.saxutils import escape

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from proxy import send_unpaced
from stores import ACCESS_KEY, BUCKET, S3, SECRET_KEY

MIN_PART_BYTES = 5 << 20


@dataclass
class Item:
    content: bytes
    modified: float = field(default_factory=time.time)

    def __post_init__(self):
        self.tag = f'"{hashlib.md5(self.content).hexdigest()}"'


class MappedItem:
    """A local file, which the kernel sends without a copy."""

    def __init__(self, path):
        self.path, self.modified, self.tag = path, time.time(), f'"{uuid.uuid4().hex}"'
        with open(path, "rb") as file:
            self.content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Refusal(Exception):
    pass


def xml(name, *children, **values):
    inside = "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in values.items()) + "".join(children)
    return f"<{name}>{inside}</{name}>"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def check_signature(self, body):
        given = re.search(
            r"Credential=(.*?)/\d+/(.*?)/.*SignedHeaders=(.*?),\s*Signature=(\w+)",
            self.headers.get("Authorization", ""),
        )
        if not given:
            if self.server.is_public:
                return
            raise Refusal(403, "AccessDenied")
        key, region, names, signature = given.groups()
        if key != ACCESS_KEY:
            raise Refusal(403, "InvalidAccessKeyId", f"There is no key {key}")
        if region != self.server.region:
            raise Refusal(400, "AuthorizationHeaderMalformed")
        if self.headers.get("X-Amz-Security-Token") != self.server.session_token:
            raise Refusal(403, "InvalidToken")
        unsigned = {name.lower() for name in self.headers if name.lower().startswith("x-amz-")} - set(names.split(";"))
        headers = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, f"http://{self.headers['Host']}{self.path}", headers)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", region)
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        if unsigned or signature != expected or headers["x-amz-content-sha256"] != hashlib.sha256(body).hexdigest():
            raise Refusal(403, "SignatureDoesNotMatch")

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.path = re.sub("^http://[^/]*", "", self.path)
        path, _, query = self.path.partition("?")
        if self.headers["Host"].startswith(f"{BUCKET}."):
            path = f"/{BUCKET}{path}"
        bucket, _, self.key = unquote(path[1:]).partition("/")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        time.sleep(self.server.latency)
        try:
            self.check_signature(body)
            if bucket != BUCKET:
                raise Refusal(404, "NoSuchBucket")
            getattr(self, self.command.lower())(body)
        except Refusal as refusal:
            status, code, *message = refusal.args
            error = xml("Error", Code=code, Message="".join(message) or code)
            self.answer(status, error, x_amz_bucket_region=self.server.region)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def find(self, key):
        item = self.server.items.get(key)
        if not item:
            raise Refusal(404, "NoSuchKey")
        return item

    def list(self):
        prefix, after = self.query.get("prefix", ""), bytes.fromhex(self.query.get("continuation-token", "")).decode()
        entries = {}
        for key, item in self.server.items.copy().items():
            if key.startswith(prefix):
                name, slash, _ = key[len(prefix) :].partition("/") if "delimiter" in self.query else ("", "", "")
                entries[prefix + name + slash if slash else key] = None if slash else item
        keys = sorted(key for key in entries if key > after)
        page = keys[: min(int(self.query.get("max-keys", 1000)), self.server.page_keys)]
        children = []
        for key in page:
            if item := entries[key]:
                moment = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(item.modified))
                values = {"LastModified": moment, "ETag": item.tag, "Size": len(item.content)}
                children.append(xml("Contents", Key=quote_plus(key, "/"), **values))
            else:
                children.append(xml("CommonPrefixes", Prefix=quote_plus(key, "/")))
        more = {"NextContinuationToken": page[-1].encode().hex()} if page != keys else {}
        values = {"Prefix": quote_plus(prefix, "/"), "EncodingType": "url", "IsTruncated": str(bool(more)).lower()}
        self.answer(200, xml("ListBucketResult", *children, **values, **more))

    def get(self, body):
        if "list-type" in self.query:
            return self.list()
        item = self.find(self.key)
        if self.headers.get("If-Match", item.tag) != item.tag:
            raise Refusal(412, "PreconditionFailed")
        headers = {"ETag": item.tag, "Last_Modified": formatdate(item.modified, usegmt=True)}
        if "Range" not in self.headers:
            return self.answer(200, item.content, **headers)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = memoryview(item.content)[first : last + 1]
        if not part:
            raise Refusal(416, "InvalidRange")
        headers["Content_Range"] = f"bytes {first}-{first + len(part) - 1}/{len(item.content)}"
        if not isinstance(item, MappedItem):
            return self.answer(206, part, **headers)
        self.answer(206, Content_Length=len(part), **headers)
        with open(item.path, "rb") as file:
            self.connection.sendfile(file, first, len(part))

    head = get

    def parts(self):
        if self.query["uploadId"] not in self.server.uploads:
            raise Refusal(404, "NoSuchUpload")
        return self.server.uploads[self.query["uploadId"]]

    def put(self, body):
        source = self.headers.get("X-Amz-Copy-Source")
        if source:
            body = self.find(unquote(source).removeprefix(f"/{BUCKET}/")).content
            if span := self.headers.get("X-Amz-Copy-Source-Range"):
                first, last = map(int, re.findall(r"\d+", span))
                body = body[first : last + 1]
            elif len(body) > self.server.max_copy_bytes:
                raise Refusal(400, "InvalidRequest")
        item = Item(body)
        if "uploadId" in self.query:
            self.parts()[self.query["partNumber"]] = item
        else:
            self.server.items[self.key] = item
        self.answer(200, xml("CopyResult", ETag=item.tag) if source else b"", ETag=item.tag)

    def post(self, body):
        if "uploads" in self.query:
            name = f"{uuid.uuid4()}+/="
            self.server.uploads[name] = {}
            return self.answer(200, xml("InitiateMultipartUploadResult", UploadId=name))
        named = re.findall(r"<PartNumber>(\d+)</PartNumber><ETag>(.*?)</ETag>", body.decode())
        parts = [self.parts()[number] for number, _ in named]
        if [part.tag for part in parts] != [tag for _, tag in named]:
            raise Refusal(400, "InvalidPart")
        if any(len(part.content) < MIN_PART_BYTES for part in parts[:-1]):
            raise Refusal(400, "EntityTooSmall")
        self.server.items[self.key] = Item(b"".join(part.content for part in parts))
        del self.server.uploads[self.query["uploadId"]]
        self.answer(200, xml("CompleteMultipartUploadResult", Key=self.key))

    def delete(self, body):
        if "uploadId" in self.query:
            self.server.uploads.pop(self.query["uploadId"], None)
        else:
            self.server.items.pop(self.key, None)
        self.answer(204)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
    region, session_token, is_public, tls = "us-east-1", None, False, None
    page_keys, max_copy_bytes, latency = 100, 5 << 30, 0.0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        send_unpaced(self.socket)
        self.items, self.uploads = {}, {}

    def finish_request(self, request, address):
        if not self.tls:
            return super().finish_request(request, address)
        with self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)

    def handle_error(self, request, address):
        """Tests cut connections on purpose."""


@contextlib.contextmanager
def s3_mock():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        store = S3(server.server_address[1])
        store.server = server
        try:
            yield store
        finally:
            server.shutdown()
