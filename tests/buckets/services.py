"""Buckets in other people's servers, each behind a front that adds what its server leaves out."""

import hashlib
import json
import re
import secrets
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from loopback import Reply, Request, Server, forward

PAGE = 3
KEY_ID = "AKIDEXAMPLE"
SECRET = "secret/of+the=key"


def s3_error(code: str, message: str = "as injected", more: str = "") -> bytes:
    return f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>".encode()


class Service(ABC):
    """A new bucket. `put` and `get` go straight to the server, and the product through `front`."""

    scheme: str
    # Patterns for the requests that read an object's bytes, and that write a small one.
    reads: str
    writes: str

    def __init__(self, port: int) -> None:
        self.port = port
        self.bucket = "b" + secrets.token_hex(6)
        self.root = f"{self.scheme}://{self.bucket}"
        # Neither server makes a check and its write one step.
        self.turn = threading.Lock()
        self.front = Server(self.serve)

    def direct(self, request: Request) -> Reply:
        with self.turn:
            return forward(self.port, request)

    @abstractmethod
    def serve(self, request: Request) -> Reply: ...

    @abstractmethod
    def variables(self) -> dict[str, str]: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...


class S3(Service):
    """moto. The front refuses any signature that botocore would not have made, and cuts pages."""

    scheme = "s3"
    reads = r"^GET /\w+/[^?]"
    writes = r"^PUT "

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.region = "us-east-1"
        # By id: the secret and the session's token.
        self.keys: dict[str, tuple[str, str | None]] = {KEY_ID: (SECRET, None)}
        assert self.as_owner("PUT", "").status == 200

    def variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL_S3": self.front.url,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def as_owner(self, method: str, rest: str, body: bytes = b"", acl: str = "private") -> Reply:
        scope = f"{KEY_ID}/20260101/us-east-1/s3/aws4_request"
        headers = {"authorization": f"AWS4-HMAC-SHA256 Credential={scope}", "x-amz-acl": acl}
        return self.direct(Request(method, f"/{self.bucket}{rest}", headers, body))

    def put(self, key: str, data: bytes, acl: str = "private") -> None:
        assert self.as_owner("PUT", "/" + quote(key), data, acl).status == 200

    def get(self, key: str) -> bytes | None:
        reply = self.as_owner("GET", "/" + quote(key))
        return reply.body if reply.status == 200 else None

    def refusal_of(self, request: Request) -> Reply | None:
        key_id, region, names, signature = re.findall(
            r"^AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/([\w-]+)/s3/aws4_request, "
            r"SignedHeaders=(\S+), Signature=(\w+)$",
            request.headers["authorization"],
        )[0]
        if region != self.region:
            return Reply(301, s3_error("PermanentRedirect"), {"x-amz-bucket-region": self.region})
        secret, token = self.keys.get(key_id, ("", ""))
        if request.headers.get("x-amz-security-token") != token:
            return Reply(400, s3_error("ExpiredToken"))
        # botocore encodes the path and the query anew, from their decoded parts.
        theirs = AWSRequest(
            request.method,
            self.front.url + quote(request.path, safe="/~"),
            {name: request.headers[name] for name in names.split(";")},
            params=request.query,
        )
        theirs.context["timestamp"] = request.headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(key_id, secret, token), "s3", region)
        statement = signer.string_to_sign(theirs, signer.canonical_request(theirs))
        needed = {name for name in request.headers if name.startswith("x-amz-")} | {"host"}
        if (
            signature != signer.signature(statement, theirs)
            or not needed <= set(names.split(";"))
            or request.headers["x-amz-content-sha256"] != hashlib.sha256(request.body).hexdigest()
        ):
            return Reply(403, s3_error("SignatureDoesNotMatch"))
        return None

    def serve(self, request: Request) -> Reply:
        if "authorization" in request.headers and (refusal := self.refusal_of(request)):
            return refusal
        target = request.target.replace("max-keys=1000", f"max-keys={PAGE}")
        return self.direct(replace(request, target=target))


class Gcs(Service):
    """gcp-storage-emulator. The front adds generations, pages and one write a second for a name."""

    scheme = "gs"
    reads = r"^GET /download/"
    writes = r"^POST /upload/"

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.objects = f"/storage/v1/b/{self.bucket}/o"
        self.written: dict[str, float] = {}
        self.throttled: list[str] = []
        # If there are any, a request needs one of them.
        self.tokens: set[str] = set()
        body = json.dumps({"name": self.bucket}).encode()
        headers = {"content-type": "application/json"}
        assert self.direct(Request("POST", "/storage/v1/b", headers, body)).status == 200

    def variables(self) -> dict[str, str]:
        return {"STORAGE_EMULATOR_HOST": self.front.url}

    def put(self, key: str, data: bytes) -> None:
        target = f"/upload{self.objects}?uploadType=media&name={quote(key, safe='')}"
        assert self.direct(Request("POST", target, {}, data)).status == 200

    def get(self, key: str) -> bytes | None:
        reply = self.direct(Request("GET", f"/download{self.objects}/{quote(key, safe='')}"))
        return reply.body if reply.status == 200 else None

    def generation_of(self, key: str) -> str:
        reply = forward(self.port, Request("GET", f"{self.objects}/{quote(key, safe='')}"))
        return json.loads(reply.body)["generation"] if reply.status == 200 else "0"

    def refusal_of(self, request: Request) -> Reply | None:
        query = request.query
        if self.tokens and request.headers.get("authorization", "")[7:] not in self.tokens:
            return Reply(401, b'{"error": {"message": "Invalid Credentials"}}')
        if "generation" in query:
            is_current = query["generation"] == self.generation_of(request.path.split("/o/", 1)[1])
            return None if is_current else Reply(404)
        if request.method != "POST" or query["uploadType"] != "media":
            return None
        name = query["name"]
        if query.get("ifGenerationMatch") not in (None, self.generation_of(name)):
            return Reply(412)
        if time.monotonic() < self.written.get(name, 0) + 1:
            self.throttled.append(name)
            return Reply(429, b'{"error": {"message": "exceeds the rate limit"}}')
        self.written[name] = time.monotonic()
        return None

    def serve(self, request: Request) -> Reply:
        with self.turn:
            reply = self.refusal_of(request) or forward(self.port, request)
        if not request.matches(f"^GET {self.objects}\\?") or reply.status != 200:
            return reply
        listing = json.loads(reply.body)
        entries = [(kind, entry) for kind in ("prefixes", "items") for entry in listing[kind]]
        start = int(request.query.get("pageToken", 0))
        page: dict[str, object] = {}
        for kind in {kind for kind, _ in entries[start : start + PAGE]}:
            page[kind] = [entry for each, entry in entries[start : start + PAGE] if each == kind]
        if start + PAGE < len(entries):
            page["nextPageToken"] = str(start + PAGE)
        return Reply(200, json.dumps(page).encode())
