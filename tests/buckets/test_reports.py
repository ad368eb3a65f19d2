"""A job in a bucket leaves its page and its event files there."""

import json
import re
import struct
from urllib.parse import unquote

from job import ENDLESS, STOPPED, Job
from product import Host, output_of
from services import Service


def records_in(file: bytes) -> list[bytes]:
    records = []
    while file:
        (length,) = struct.unpack_from("<Q", file)
        records.append(file[12 : 12 + length])
        assert len(file) >= length + 16
        file = file[length + 16 :]
    return records


def test_the_page_and_the_curves_reach_the_bucket(service: Service, host: Host) -> None:
    job = Job(service, host)
    running = job.train(ENDLESS)
    job.status_when(lambda now: now["checkpoint"] > 0 and b'"time"' in job.file("report.html"))
    output_of(job.start("stop", job.out))
    output_of(running, STOPPED)
    assert b'"state":"stopped"' in job.file("report.html")

    targets = " ".join(unquote(request.target) for request in service.front.requests)
    (name,) = set(re.findall(r"tensorboard/train/events\.out\.tfevents[\d.]+holdfast", targets))
    records = records_in(job.file(name))
    points = json.loads(job.file("control/history.json"))["points"]
    assert b"brain.Event:2" in records[0]
    assert sum(b"learning_rate" in record for record in records) == len(points) > 0
