"""Each source of credentials, against stand-ins for the servers that issue them."""

import base64
import json
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from loopback import Fault, Reply, Request, Server, answer, mishap
from product import BUILD, Driver, Host, InputError, TransientError
from services import KEY_ID, S3, SECRET, Gcs, s3_error

TOKEN = "session/token+of=the-role"
ROLES = "/latest/meta-data/iam/security-credentials/"
GOOGLE_TOKEN = "/computeMetadata/v1/instance/service-accounts/default/token"


def as_json(**fields: object) -> Fault:
    return answer(200, json.dumps(fields).encode())


def temporary_key(key_id: str, seconds: int, token_name: str = "Token") -> dict[str, str]:
    expiry = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
    return {
        "AccessKeyId": key_id,
        "SecretAccessKey": SECRET,
        token_name: TOKEN,
        "Expiration": expiry,
    }


@pytest.fixture
def aws(s3: S3, host: Host) -> S3:
    """Has a private file, and the host has no key yet."""
    del host.variables["AWS_ACCESS_KEY_ID"], host.variables["AWS_SECRET_ACCESS_KEY"]
    s3.keys |= {"FIRST": (SECRET, TOKEN), "SECOND": (SECRET, TOKEN)}
    s3.put("file", b"x")
    return s3


def signer(aws: S3, driver: Driver) -> str:
    assert driver("files.stat", f"{aws.root}/file") == ["file", 1]
    return aws.front.requests[-1].headers["authorization"].split("=")[1].split("/")[0]


def test_reads_public_data_without_a_key(aws: S3, host: Host) -> None:
    aws.put("public", b"open", acl="public-read")
    driver = host.driver()
    assert driver("files.read", "", 0, driver("files.open", f"{aws.root}/public")) == "open"
    with pytest.raises(InputError, match=f"{aws.root}/file: HTTP 403.*no AWS credentials"):
        driver("files.open", f"{aws.root}/file")
    assert not any("authorization" in request.headers for request in aws.front.requests)


def test_takes_variables_before_profiles(aws: S3, host: Host) -> None:
    host.write(
        ".aws/credentials",
        f"[default]\r\n# old\r\naws_access_key_id={KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n",
    )
    host.write(
        ".aws/config",
        f"[profile other]\naws_access_key_id = SECOND\naws_secret_access_key = {SECRET}\n"
        f"aws_session_token = {TOKEN}\n",
    )
    assert signer(aws, host.driver()) == KEY_ID
    assert signer(aws, host.driver(AWS_PROFILE="other")) == "SECOND"
    given = {"AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
    assert signer(aws, host.driver(AWS_ACCESS_KEY_ID="FIRST", **given)) == "FIRST"


def test_runs_a_credential_process_again_when_its_key_is_refused(aws: S3, host: Host) -> None:
    host.write(".aws/config", "[default]\ncredential_process = cat 'the key'\n")
    host.write("the key", json.dumps(temporary_key("FIRST", 3600, "SessionToken")))
    driver = host.driver()
    assert signer(aws, driver) == "FIRST"
    host.write("the key", json.dumps(temporary_key("SECOND", 3600, "SessionToken")))
    assert signer(aws, driver) == "FIRST"
    del aws.keys["FIRST"]
    assert signer(aws, driver) == "SECOND"


@pytest.mark.parametrize(
    ("profile", "complaint"),
    [
        ("sso_session = work", "sso_session, which is not supported"),
        ("role_arn = arn\nsource_profile = x", "role_arn, which is not supported"),
        ("aws_access_key_id = FIRST", "lacks aws_secret_access_key"),
        ("credential_process = echo hidden; exit 3", "exited with status 3"),
        ("credential_process = echo '{\"hidden'", "gave no AccessKeyId"),
    ],
)
def test_refuses_a_profile_it_cannot_use(aws: S3, host: Host, profile: str, complaint: str) -> None:
    host.write(".aws/config", f"[default]\n{profile}\n")
    with pytest.raises(InputError, match=f"{aws.root}/file: .*{complaint}") as refusal:
        signer(aws, host.driver())
    assert "hidden" not in str(refusal.value)
    assert aws.front.requests == []


def test_trades_a_web_identity(aws: S3, host: Host, issuer: Server) -> None:
    fields = temporary_key("FIRST", 3600, "SessionToken").items()
    xml = "".join(f"<{name}>{value}</{name}>" for name, value in fields)
    issuer.inject("^POST /", answer(503), answer(200, f"<Credentials>{xml}</Credentials>".encode()))
    driver = host.driver(
        AWS_ENDPOINT_URL_STS=issuer.url,
        AWS_ROLE_ARN="arn:aws:iam::1:role/trainer",
        AWS_WEB_IDENTITY_TOKEN_FILE=host.write("token", "a.b+c\n"),
    )
    assert signer(aws, driver) == "FIRST"
    assert issuer.requests[-1].form == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": "arn:aws:iam::1:role/trainer",
        "RoleSessionName": "holdfast",
        "WebIdentityToken": "a.b+c",
    }


def test_renews_a_containers_key_that_is_due(aws: S3, host: Host, issuer: Server) -> None:
    keys = [as_json(**temporary_key("FIRST", 0)), as_json(**temporary_key("SECOND", 3600))]
    issuer.inject("^GET /key", *keys)
    driver = host.driver(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{issuer.url}/key",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=host.write("token", "proof\n"),
    )
    assert [signer(aws, driver) for _ in range(3)] == ["FIRST", "SECOND", "SECOND"]
    assert [seen.headers["authorization"] for seen in issuer.requests] == ["proof"] * 2


def test_asks_an_instances_metadata_server_unless_told_not_to(
    aws: S3, host: Host, issuer: Server
) -> None:
    issuer.always("^PUT /latest/api/token", answer(200, b"session"))
    issuer.always(f"^GET {ROLES}$", answer(200, b"trainer\n"))
    issuer.always(f"^GET {ROLES}trainer$", as_json(**temporary_key("FIRST", 3600)))
    host.variables["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = issuer.url
    with pytest.raises(InputError, match="no AWS credentials"):
        signer(aws, host.driver())
    assert issuer.requests == []
    assert signer(aws, host.driver(AWS_EC2_METADATA_DISABLED="false")) == "FIRST"
    assert {seen.headers["x-aws-ec2-metadata-token"] for seen in issuer.seen("^GET")} == {"session"}


def test_a_busy_metadata_server_is_not_taken_for_a_refusal(
    aws: S3, host: Host, issuer: Server
) -> None:
    def serve(request: Request) -> Reply:
        if request.method == "PUT":
            return Reply(200, b"session")
        if "x-aws-ec2-metadata-token" not in request.headers:
            return Reply(401)
        key = json.dumps(temporary_key("FIRST", 3600))
        return Reply(200, b"trainer" if request.path == ROLES else key.encode())

    issuer.serve = serve
    host.variables["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = issuer.url
    host.variables["AWS_EC2_METADATA_DISABLED"] = "false"
    issuer.inject("^PUT", *[answer(503), answer(429)] * 2)
    assert signer(aws, host.driver()) == "FIRST"
    issuer.always("^PUT", answer(403))
    with pytest.raises(InputError, match="metadata server gave no credentials: HTTP 401"):
        signer(aws, host.driver())


def test_does_not_repeat_a_token_that_s3_quotes(aws: S3, host: Host) -> None:
    quoting = s3_error("InvalidToken", f"bad {TOKEN}", f"<Token-0>{TOKEN}</Token-0>")
    aws.front.always("", answer(400, quoting))
    given = {"AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
    with pytest.raises(InputError, match=r"HTTP 400 \(InvalidToken: bad \.\.\.\)$"):
        host.driver(AWS_ACCESS_KEY_ID="FIRST", **given)("files.list", aws.root)


@pytest.fixture
def google(gcs: Gcs, host: Host) -> Gcs:
    """Wants a token, and is not known to the host as an emulator."""
    del host.variables["STORAGE_EMULATOR_HOST"]
    host.variables["CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE"] = f"{gcs.front.url}/storage/v1/"
    gcs.tokens = {"first", "second"}
    gcs.put("file", b"x")
    return gcs


def bearer(google: Gcs, driver: Driver) -> str:
    assert driver("files.stat", f"{google.root}/file") == ["file", 1]
    return google.front.requests[-1].headers["authorization"].removeprefix("Bearer ")


def pem_of(key: rsa.RSAPrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


@pytest.fixture
def trusted(gcs: Gcs, host: Host) -> str:
    """The certificate of the bucket, which now talks TLS and holds a file."""
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(IPv4Address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    trusted = host.write("trusted", certificate.public_bytes(serialization.Encoding.PEM).decode())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(trusted, host.write("key", pem_of(key)))
    gcs.front.close()
    gcs.front = Server(gcs.serve, tls)
    host.variables |= gcs.variables() | {"no_proxy": "127.0.0.1"}
    gcs.put("file", b"x")
    return trusted


def test_talks_only_to_a_server_that_it_trusts(gcs: Gcs, host: Host, trusted: str) -> None:
    with pytest.raises(InputError, match=f"{gcs.root}/file: .*certificate"):
        host.driver()("files.stat", f"{gcs.root}/file")
    assert gcs.front.requests == []
    assert host.driver(SSL_CERT_FILE=trusted)("files.stat", f"{gcs.root}/file") == ["file", 1]


def test_finds_the_certificates_of_red_hat(gcs: Gcs, host: Host, trusted: str) -> None:
    in_private = ["/usr/bin/unshare", "--map-root-user", "--mount"]
    if subprocess.run([*in_private, "true"]).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    script = 'mount -t tmpfs none /etc && install -D "$0" /etc/pki/tls/certs/ca-bundle.crt && "$@"'
    program = str(BUILD / "tests/buckets/bucket_driver")
    driver = Driver(host.start(*in_private, "sh", "-c", script, trusted, program, ""))
    assert driver("files.stat", f"{gcs.root}/file") == ["file", 1]


def test_signs_for_a_service_account(google: Gcs, host: Host, issuer: Server) -> None:
    key = rsa.generate_private_key(65537, 2048)
    account = {
        "type": "service_account",
        "client_email": "trainer@example.invalid",
        "private_key": pem_of(key),
        "private_key_id": "7",
        "token_uri": f"{issuer.url}/token",
    }
    issuer.inject("^POST /token", as_json(access_token="first", expires_in=3599))
    before = int(time.time())
    driver = host.driver(GOOGLE_APPLICATION_CREDENTIALS=host.write("account", json.dumps(account)))
    assert bearer(google, driver) == bearer(google, driver) == "first"

    form = issuer.requests[0].form
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    assert not set(form["assertion"]) & set("+/=")
    parts = form["assertion"].split(".")
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
    signed = ".".join(parts[:2]).encode()
    key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
    assert json.loads(header) == {"alg": "RS256", "typ": "JWT", "kid": "7"}
    issued = json.loads(claims)["iat"]
    assert before <= issued <= time.time()
    assert json.loads(claims) == {
        "iss": "trainer@example.invalid",
        "scope": "https://www.googleapis.com/auth/devstorage.read_write",
        "aud": "https://oauth2.googleapis.com/token",
        "iat": issued,
        "exp": issued + 3600,
    }


def test_refreshes_a_users_token(google: Gcs, host: Host, issuer: Server) -> None:
    user = {"client_id": "id", "client_secret": "hidden", "refresh_token": "1//hidden"}
    text = json.dumps(user | {"type": "authorized_user", "token_uri": f"{issuer.url}/token"})
    host.write(".config/gcloud/application_default_credentials.json", text)
    revoked = b'{"error": "invalid_grant", "error_description": "1//hidden is revoked"}'
    issuer.inject(
        "^POST /token",
        as_json(access_token="first", expires_in=0),
        as_json(access_token="second", expires_in=3599),
        answer(400, revoked),
    )
    driver = host.driver()
    assert [bearer(google, driver) for _ in range(3)] == ["first", "second", "second"]
    assert issuer.requests[0].form == user | {"grant_type": "refresh_token"}
    google.tokens.remove("second")
    with pytest.raises(InputError, match=r"invalid_grant: .* is revoked") as refusal:
        bearer(google, driver)
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ('"type": "external_account"}', "type external_account; only service_account and"),
        ('"type": "service_account", "private_key": "hidden"}', "is not an RSA key"),
        ('"private_key": "hidden', "is not a JSON file of Google credentials"),
    ],
)
def test_refuses_a_file_it_cannot_use(
    google: Gcs, host: Host, issuer: Server, fields: str, complaint: str
) -> None:
    file = host.write("account", f'{{"token_uri": "{issuer.url}", {fields}')
    with pytest.raises(InputError, match=complaint) as refusal:
        bearer(google, host.driver(GOOGLE_APPLICATION_CREDENTIALS=file))
    assert "hidden" not in str(refusal.value)


def test_asks_googles_metadata_server_unless_told_not_to(
    google: Gcs, host: Host, issuer: Server
) -> None:
    issuer.inject(
        f"^GET {GOOGLE_TOKEN}$", answer(503), as_json(access_token="first", expires_in=99)
    )
    host.variables["GCE_METADATA_HOST"] = issuer.host
    with pytest.raises(InputError, match=r"HTTP 401 .no Google credentials were found"):
        bearer(google, host.driver())
    assert issuer.requests == []
    assert bearer(google, host.driver(NO_GCE_CHECK="")) == "first"
    assert issuer.requests[-1].headers["metadata-flavor"] == "Google"


def test_waits_longer_for_a_metadata_server_than_for_an_unknown_endpoint(
    google: Gcs, host: Host, late: Server
) -> None:
    late.always("", as_json(access_token="first", expires_in=3599))
    patient = host.driver(GCE_METADATA_HOST=late.host, NO_GCE_CHECK="")
    patient.send("files.stat", f"{google.root}/file")
    with pytest.raises(TransientError, match=f"port {late.server_port}"):
        host.driver(STORAGE_EMULATOR_HOST=late.url)("files.stat", "gs://bucket/file")
    late.listen()
    assert patient.receive() == ["file", 1]


@pytest.mark.parametrize(("given", "seconds"), [("", 3), ("4", 4)])
def test_gives_googles_metadata_server_its_time(
    google: Gcs, host: Host, issuer: Server, given: str, seconds: int
) -> None:
    issuer.serve = lambda _: Reply(200, b"{}")
    issuer.always("", mishap("stall"))
    host.variables |= {"GCE_METADATA_HOST": issuer.host, "NO_GCE_CHECK": ""}
    with pytest.raises(TransientError, match=f"gave no token: nothing moved for {seconds}"):
        bearer(google, host.driver(GCE_METADATA_TIMEOUT=given, HOLDFAST_BUCKET_TIMEOUT="1"))
