"""Reading users' data and writing a model directory's files, with and without faults."""

import random
import socket

import pytest
from loopback import Reply, Request, Serve, answer, mishap, unharmed
from product import Host, InputError, TransientError
from services import S3, Gcs, Service, s3_error

TEXT = "".join(f"{number:05} " for number in range(2000))
ODD_NAMES = ["a b", "a+b", "a%2Bb", "a&b=c", "ä?#", "<x>", "~'(!)*", " both ends ", " "]
CHUNK = 16 << 20


def test_reads_ranges(service: Service, host: Host) -> None:
    service.put("data/file", TEXT.encode())
    driver = host.driver()
    assert driver("files.open", f"{service.root}/data/file") == len(TEXT)
    for offset, size in [(0, 1), (0, len(TEXT)), (601, 5000), (len(TEXT) - 1, 1), (7, 0)]:
        assert driver("files.read", "", offset, size) == TEXT[offset : offset + size]
    with pytest.raises(TransientError, match="data/file: it has fewer than the 12001 bytes"):
        driver("files.read", "", len(TEXT) - 1, 2)


def test_lists_across_pages_and_opens_odd_names(service: Service, host: Host) -> None:
    for name in [*ODD_NAMES, "sub/one", "sub/two"]:
        service.put(f"da ta/{name}", name.encode())
    service.put("da table", b"beside the folder")
    driver = host.driver()
    folder = f"{service.root}/da ta"
    expected = sorted([[name, len(name.encode())] for name in ODD_NAMES] + [["sub", "folder"]])
    assert driver("files.list", folder) == driver("files.list", folder + "/") == expected
    assert service.front.seen("continuation-token|pageToken")
    for name in ODD_NAMES:
        assert driver("files.read", "", 0, driver("files.open", f"{folder}/{name}")) == name
    assert driver("files.stat", folder) == ["da ta", "folder"]
    assert driver("files.stat", folder + "/sub/one") == ["one", 7]
    assert driver("files.stat", service.root) == [service.bucket, "folder"]
    assert driver("files.stat", f"{service.root}/da") is None
    assert driver("files.list", f"{service.root}/da") == []


def test_leaves_out_a_consoles_folder_object(s3: S3, host: Host) -> None:
    s3.put("data/", b"")
    s3.put("data/file", b"x")
    assert host.driver()("files.list", f"{s3.root}/data") == [["file", 1]]


def test_goes_on_after_an_empty_page(gcs: Gcs, host: Host) -> None:
    gcs.put("data/file", b"x")
    gcs.front.inject("prefix=", answer(200, b'{"nextPageToken": "0"}'))
    assert host.driver()("files.list", f"{gcs.root}/data") == [["file", 1]]


def test_does_not_take_half_a_listing_for_the_whole(s3: S3, host: Host) -> None:
    s3.put("data/file", b"x")
    s3.front.inject("prefix=", answer(200, b"<ListBucketResult><IsTruncated>false</IsTruncated>"))
    assert host.driver()("files.list", f"{s3.root}/data") == [["file", 1]]


def test_reads_keys_that_are_not_url_encoded(s3: S3, host: Host) -> None:
    keys = {" a ": " a ", "&lt;b&amp;&#228;&#13;": "<b&ä\r", "日本+%41": "日本+%41"}
    objects = "".join(f"<Contents><Key>data/{key}</Key><Size>1</Size></Contents>" for key in keys)
    listing = f"<ListBucketResult>{objects}</ListBucketResult>"
    s3.front.inject("prefix=", answer(200, listing.encode()))
    assert host.driver()("files.list", f"{s3.root}/data") == [[name, 1] for name in keys.values()]


def test_names_what_is_missing(service: Service, host: Host) -> None:
    driver = host.driver()
    with pytest.raises(InputError, match=f"{service.root}/absent: there is no such object"):
        driver("files.open", f"{service.root}/absent")
    with pytest.raises(InputError, match=f"{service.root}x/data.*(NoSuchBucket|no such bucket)"):
        driver("files.stat", f"{service.root}x/data")


def test_never_mixes_two_versions(service: Service, host: Host) -> None:
    service.put("file", b"old old")
    driver = host.driver()
    driver("files.open", f"{service.root}/file")
    assert driver("files.read", "", 0, 3) == "old"
    service.put("file", b"new new")
    with pytest.raises(InputError, match=f"{service.root}/file was replaced or removed"):
        driver("files.read", "", 4, 3)


def less_than_asked(request: Request, serve: Serve) -> Reply:
    reply = serve(request)
    del reply.headers["content-length"]
    return Reply(reply.status, reply.body[:-1], reply.headers)


def test_reads_through_faults(service: Service, host: Host) -> None:
    service.put("file", TEXT.encode())
    driver = host.driver(HOLDFAST_BUCKET_TIMEOUT="6")
    driver("files.open", f"{service.root}/file")
    statuses = [answer(status) for status in (408, 429, 500, 502, 503, 504, 522)]
    for fault in [*statuses, mishap("short"), mishap("lost"), mishap("stall"), less_than_asked]:
        service.front.inject(service.reads, fault)
        assert driver("files.read", "", 100, 9000) == TEXT[100:9100]


def test_gives_up_with_the_url_and_the_cause(service: Service, host: Host) -> None:
    service.put("file", TEXT.encode())
    driver = host.driver(HOLDFAST_BUCKET_TIMEOUT="1")
    driver("files.open", f"{service.root}/file")
    service.front.inject(service.reads, answer(404))
    with pytest.raises(InputError, match=f"{service.root}/file was replaced or removed"):
        driver("files.read", "", 0, 10)
    for fault, cause in [(answer(503), r"HTTP 503, after \d+"), (mishap("stall"), "nothing moved")]:
        service.front.outages = [(service.reads, fault)]
        with pytest.raises(TransientError, match=f"cannot read {service.root}/file: {cause}"):
            driver("files.read", "", 0, 10)


def test_refuses_a_server_that_ignores_the_range(gcs: Gcs, host: Host) -> None:
    gcs.put("file", TEXT.encode())
    driver = host.driver()
    driver("files.open", f"{gcs.root}/file")
    gcs.front.inject(gcs.reads, answer(200, TEXT.encode()), answer(200, TEXT[:10].encode()))
    for _ in range(2):
        with pytest.raises(InputError, match="range"):
            driver("files.read", "", 10, 10)


def test_names_an_endpoint_where_nothing_listens(host: Host) -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        driver = host.driver(STORAGE_EMULATOR_HOST=url, HOLDFAST_BUCKET_TIMEOUT="1")
        with pytest.raises(TransientError, match=f"gs://bucket/file: .*port {port}"):
            driver("files.stat", "gs://bucket/file")


def test_finds_the_buckets_region_once(s3: S3, host: Host) -> None:
    s3.put("file", b"x")
    s3.region = "eu-north-1"
    driver = host.driver()
    assert driver("files.stat", f"{s3.root}/file") == driver("files.stat", f"{s3.root}/file")
    regions = [seen.headers["authorization"].split("/")[2] for seen in s3.front.requests]
    assert regions == ["us-east-1", "eu-north-1", "eu-north-1"]


@pytest.mark.parametrize(
    ("method", "body"), [("HEAD", b""), ("GET", s3_error("IllegalLocationConstraintException"))]
)
def test_asks_for_the_region_that_a_400_does_not_name(
    s3: S3, host: Host, method: str, body: bytes
) -> None:
    s3.put("data/file", b"x")
    s3.region = "af-south-1"
    bucket = f"^HEAD /{s3.bucket}/$"

    def refuse_elsewhere(request: Request, serve: Serve) -> Reply:
        if s3.region in request.headers["authorization"]:
            return serve(request)
        named = {"x-amz-bucket-region": s3.region} if request.matches(bucket) else {}
        return Reply(400, body, named)

    s3.front.inject(bucket, answer(503))
    s3.front.always("", refuse_elsewhere)
    driver = host.driver()
    for _ in range(2):
        if method == "HEAD":
            assert driver("files.stat", f"{s3.root}/data/file") == ["file", 1]
        else:
            assert driver("files.list", f"{s3.root}/data") == [["file", 1]]
    assert len(s3.front.seen(bucket)) == 2


def test_a_bare_400_that_leads_nowhere_is_a_refusal(s3: S3, host: Host) -> None:
    s3.front.always("", answer(400))
    with pytest.raises(InputError, match=f"{s3.root}/file: HTTP 400"):
        host.driver()("files.stat", f"{s3.root}/file")


def test_keeps_a_tree_of_files(service: Service, host: Host) -> None:
    driver = host.driver(f"{service.root}/out/")
    service.front.inject(service.writes, answer(429), answer(503))
    names = ["step-1/a", "step-1/deep/b", "step-10/a", *(f"step-1/{n}" for n in range(4)), "top"]
    for name in names:
        driver("write", name, name)
    assert service.get("out/top") == b"top"
    assert driver("list", "") == ["step-1", "step-10", "top"]
    assert (driver("size", "step-10/a"), driver("read_text", "step-10/a")) == (9, "step-10/a")
    for name in ["step-1", "top", "absent"]:
        driver("remove", name)
    assert driver("list", "") == ["step-10"]
    assert (driver("size", "top"), driver("read_text", "top")) == (None, None)


def upload_and_compare(service: Service, host: Host, size: int) -> None:
    data = random.Random(size).randbytes(size)
    (host.home / "sent").write_bytes(data)
    driver = host.driver(service.root)
    driver("upload", "large", host.home / "sent")
    assert service.get("large") == data
    driver("download", "large", host.home / "received")
    assert (host.home / "received").read_bytes() == data


def test_uploads_parts_through_faults(s3: S3, host: Host) -> None:
    s3.front.inject("partNumber=2", answer(400, s3_error("RequestTimeout")), mishap("lost"))
    s3.front.inject("partNumber=3", answer(404, s3_error("NoSuchUpload")))
    s3.front.inject("^POST.*uploadId", answer(200, b"  " + s3_error("InternalError")), answer(200))
    upload_and_compare(s3, host, 2 * CHUNK + 5)
    assert len(s3.front.seen("uploads=")) == 2


@pytest.mark.parametrize("size", [5, 2 * CHUNK, 2 * CHUNK + 5_000_000])
def test_streams_a_file_of_unknown_size(service: Service, host: Host, size: int) -> None:
    data = random.Random(size).randbytes(size)
    (host.home / "sent").write_bytes(data)
    if size > CHUNK:
        service.front.inject("^PUT", unharmed, answer(503))
    host.driver(service.root)("stream", "large", host.home / "sent")
    assert service.get("large") == data


@pytest.mark.parametrize("verb", ["upload", "stream"])
def test_aborts_an_upload_that_fails(s3: S3, host: Host, verb: str) -> None:
    (host.home / "sent").write_bytes(bytes(2 * CHUNK))
    s3.put("large", b"old")
    s3.front.always("partNumber=2", answer(403, s3_error("AccessDenied", "no")))
    with pytest.raises(InputError, match=f"write {s3.root}/large: HTTP 403 .AccessDenied: no"):
        host.driver(s3.root)(verb, "large", host.home / "sent")
    assert s3.get("large") == b"old"
    assert b"<Upload>" not in s3.as_owner("GET", "?uploads").body


def keep_a_part(request: Request, serve: Serve) -> Reply:
    kept = 256 << 10
    total = request.headers["content-range"].split("/")[1]
    headers = request.headers | {"content-range": f"bytes 0-{kept - 1}/{total}"}
    serve(Request("PUT", request.target, headers, request.body[:kept]))
    return Reply(503)


def test_resumes_an_upload_where_the_server_is(gcs: Gcs, host: Host) -> None:
    size = 2 * CHUNK + 5
    gcs.front.inject("^PUT", answer(410), answer(503), answer(308), keep_a_part, unharmed)
    upload_and_compare(gcs, host, size)
    ranges = [seen.headers["content-range"].split("/")[0][6:] for seen in gcs.front.seen("^PUT")]
    first, kept = f"0-{CHUNK - 1}", 256 << 10
    rest = [f"{kept}-{kept + CHUNK - 1}", f"{kept + CHUNK}-{size - 1}"]
    assert ranges == [first, first, "*", first, "*", *rest]


def test_merges_quick_rewrites(gcs: Gcs, host: Host) -> None:
    driver = host.driver(gcs.root)
    for number in range(200):
        driver("cache", "status", str(number))
    assert driver("read_text", "status") == "199"
    assert len(gcs.front.seen(gcs.writes)) - len(gcs.throttled) < 20
    driver("cache", "status", "late")
    driver("remove", "status")
    driver("flush", "")
    assert gcs.get("status") is None


def test_reports_a_write_that_failed_in_the_background(gcs: Gcs, host: Host) -> None:
    gcs.front.inject(gcs.writes, answer(403, b'{"error": {"message": "read only"}}'))
    driver = host.driver(gcs.root)
    driver("cache", "stop", "now")
    with pytest.raises(InputError, match=f"write {gcs.root}/stop: HTTP 403 .*read only"):
        driver("size", "stop")


def test_appends_each_line_once(service: Service, host: Host) -> None:
    one, other = host.driver(service.root), host.driver(service.root)
    service.front.inject(service.writes, mishap("lost"))
    for number, driver in enumerate([one, other, one]):
        driver("append", "events", f"{number}\n")
        driver("flush", "")
    assert service.get("events") == b"0\n1\n2\n"


def test_sets_long_logs_aside(s3: S3, host: Host) -> None:
    driver = host.driver(s3.root)
    lines = [letter * 300_000 + "\n" for letter in "abcde"]
    # As a writer leaves it that dies in the middle of setting it aside.
    for name in ("log", "log.000001"):
        s3.put(name, (lines[0] + lines[1]).encode())
    for line in lines[2:]:
        driver("append", "log", line)
        driver("flush", "")
    assert driver("list", "") == ["log", "log.000001", "log.000002"]
    assert "".join(driver("read_text", "log" + end) for end in (".000001", ".000002", "")) == (
        "".join(lines)
    )


def test_racers_get_one_secret(service: Service, host: Host) -> None:
    winner, loser = host.driver(service.root), host.driver(service.root)
    secret = winner("secret", "key")
    service.front.inject(service.reads, answer(404))
    assert loser("secret", "key") == secret
    assert len(secret) == 64
