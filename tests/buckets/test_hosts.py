"""Hosts with a network each, which share nothing but an S3 server."""

import json
import subprocess
from collections.abc import Iterator

import pytest
from job import ENDLESS, STOPPED, Job
from loopback import Server
from network import Network, NoNamespacesError
from product import Host, output_of
from services import S3


class Cluster:
    def __init__(self, job: Job, network: Network, endpoint: str) -> None:
        self.job = job
        self.network = network
        self.endpoint = endpoint
        self.tasks: dict[int, subprocess.Popen[str]] = {}

    def start(self, host: int, rank: int) -> None:
        self.tasks[host] = self.job.host.start_under(
            self.network.hosts[host].enter,
            "holdfast",
            "train",
            "bucket.toml",
            f"--model-dir={self.job.out}",
            f"--set=train.max_steps={ENDLESS}",
            "--set=checkpoint.every_seconds=3600",
            "--set=cluster.timeout_seconds=4",
            RANK=str(rank),
            WORLD_SIZE="3",
            MASTER_ADDR=self.network.address(0),
            HOLDFAST_HOST=self.network.address(host),
            HOLDFAST_LEASE_SECONDS="3",
            AWS_ENDPOINT_URL_S3=self.endpoint,
        )

    def lose(self, host: int) -> None:
        self.network.cut_off(host)
        self.tasks.pop(host).kill()

    def await_training_on(self, *hosts: int) -> None:
        """Until these hosts have every replica and every copy, and have made another step."""
        wanted = {self.network.address(host) for host in hosts}

        def has_settled(status: dict) -> bool:
            alive = [each for each in status["replicas"] if each["state"] in ("running", "spare")]
            on = {
                role: {each["host"] for each in alive if each["role"] == role}
                for role in ("master", "ps", "worker")
            }
            copies = min(len(hosts), 2)
            return on["master"] <= on["ps"] == on["worker"] == wanted and status["copies"] == copies

        step = self.job.status_when(has_settled)["step"]
        self.job.status_when(lambda now: has_settled(now) and now["step"] > step)

    def expect_no_trace(self) -> None:
        output_of(self.job.start("stop", self.job.out))
        for task in self.tasks.values():
            output_of(task, STOPPED)
        result = json.loads(self.job.file("result.json"))
        assert {recovery["steps_replayed"] for recovery in result["recoveries"]} == {0}
        assert self.job.file("events.jsonl").count(b'"started"') == 1
        output_of(self.job.train(result["steps"] + 10))
        self.job.expect_local_weights(result["steps"] + 10)


@pytest.fixture
def cluster(s3: S3, host: Host) -> Iterator[Cluster]:
    try:
        network = Network(hosts=4)
    except NoNamespacesError as error:
        pytest.skip(f"namespaces cannot be made here: {error}")
    front = Server(s3.serve, bound=network.bound_socket())
    try:
        cluster = Cluster(Job(s3, host), network, front.url)
        for rank in range(3):
            cluster.start(host=rank, rank=rank)
        cluster.await_training_on(0, 1, 2)
        yield cluster
    finally:
        host.close()
        front.close()
        network.close()


def test_each_host_is_lost_for_good_and_a_new_one_ends_the_job(cluster: Cluster) -> None:
    cluster.lose(0)
    cluster.await_training_on(1, 2)
    cluster.lose(1)
    cluster.await_training_on(2)
    cluster.start(host=3, rank=1)
    cluster.await_training_on(2, 3)
    cluster.lose(2)
    cluster.await_training_on(3)
    cluster.expect_no_trace()


def test_a_chief_that_was_cut_off_from_the_bucket_too_rejoins(cluster: Cluster) -> None:
    cluster.network.cut_off(0)
    cluster.await_training_on(1, 2)
    cluster.network.heal(0)
    cluster.await_training_on(0, 1, 2)
    cluster.expect_no_trace()
