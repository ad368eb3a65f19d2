"""One holder at a time, with no clock in common."""

import signal

from loopback import Reply, Request, Serve, answer, mishap
from product import Driver, Host, eventually, output_of
from services import S3, Gcs, Service

STOPPED = 143


def contender(host: Host, service: Service, seconds: int = 20) -> Driver:
    return host.driver(service.root, HOLDFAST_LEASE_SECONDS=str(seconds))


def test_is_refused_until_released(service: Service, host: Host) -> None:
    holder, other = contender(host, service, 8), contender(host, service)
    assert not other("is_held", "lock")
    # The first write and a renewal get through, and seem not to have.
    service.front.inject(service.writes, *[mishap("lost"), answer(503), answer(412)] * 2)
    assert holder("hold", "lock")
    assert other("is_held", "lock")
    assert not other("hold", "lock")
    eventually(lambda: not service.front.faults)
    holder("release", "")
    assert not other("is_held", "lock")
    assert other("hold", "lock")


def test_goes_to_one_of_those_who_race(service: Service, host: Host) -> None:
    winner, loser = contender(host, service), contender(host, service)

    def overtake(request: Request, serve: Serve) -> Reply:
        assert winner("hold", "lock")
        return serve(request)

    service.front.inject(service.writes, overtake)
    assert not loser("hold", "lock")
    assert loser("is_held", "lock")


def test_a_frozen_holder_is_dead_before_its_successor_writes(gcs: Gcs, host: Host) -> None:
    # The successor goes by the holder's term, not by its own shorter one.
    holder, successor = contender(host, gcs, 4), contender(host, gcs, 3)
    assert holder("hold", "lock")
    holder.process.send_signal(signal.SIGSTOP)
    assert successor("hold", "lock")
    assert holder.process.poll() == -signal.SIGKILL


def test_a_holder_that_cannot_renew_stops_and_says_why(s3: S3, host: Host) -> None:
    holder, watcher = contender(host, s3, 4), contender(host, s3)
    assert holder("hold", "lock")
    s3.front.always(s3.writes, answer(503))
    words = output_of(holder.process, STOPPED)
    assert f"the lease {s3.root}/lock could not be renewed" in words
    assert "HTTP 503" in words
    eventually(lambda: not watcher("is_held", "lock"))


def test_a_holder_whose_lease_was_replaced_stops(s3: S3, host: Host) -> None:
    holder = contender(host, s3, 6)
    assert holder("hold", "lock")
    s3.put("lock", b"another's")
    assert "was taken or removed" in output_of(holder.process, STOPPED)
    assert s3.get("lock") == b"another's"
