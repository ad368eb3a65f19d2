"""One holder for each term, with no clock in common."""

from loopback import Reply, Request, Serve, answer, mishap
from product import Driver, Host, eventually
from services import S3, Service


def contender(host: Host, service: Service, seconds: int = 20) -> Driver:
    return host.driver(service.root, HOLDFAST_LEASE_SECONDS=str(seconds))


def test_is_live_until_released(service: Service, host: Host) -> None:
    holder, other = contender(host, service, 8), contender(host, service)
    assert not other("is_live", "")
    # The claim gets through, and seems not to have.
    service.front.inject(service.writes, mishap("lost"), answer(503), answer(412))
    assert holder("claim", "1")
    assert other("is_live", "")
    assert not other("claim", "1")
    holder("release", "")
    assert not other("is_live", "")
    assert other("claim", "2")


def test_goes_to_one_of_those_who_race(service: Service, host: Host) -> None:
    winner, loser = contender(host, service), contender(host, service)

    def overtake(request: Request, serve: Serve) -> Reply:
        assert winner("claim", "1")
        return serve(request)

    service.front.inject(service.writes, overtake)
    assert not loser("claim", "1")
    assert loser("is_live", "")


def test_lapses_while_it_cannot_be_renewed_and_is_not_lost_by_that(s3: S3, host: Host) -> None:
    holder, watcher = contender(host, s3, 3), contender(host, s3)
    assert holder("claim", "1")
    outage = [True]
    refuse = answer(503)
    s3.front.always(s3.writes, lambda *call: refuse(*call) if outage else call[1](call[0]))
    eventually(lambda: not watcher("is_live", ""))
    outage.clear()
    eventually(lambda: watcher("is_live", ""))


def test_a_deposed_holder_leaves_its_successor_alone(s3: S3, host: Host) -> None:
    deposed, successor = contender(host, s3), contender(host, s3)
    assert deposed("claim", "1")
    assert successor("claim", "2")
    deposed("release", "")
    assert deposed("is_live", "")
    assert deposed("list", "control/leases") == ["2"]
