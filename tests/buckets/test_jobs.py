"""Whole jobs whose data and model directory are in a bucket."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from typing import Any

import pytest
from job import ENDLESS, STOPPED, Job, running
from loopback import TIMEOUT, answer
from product import BUILD, Host, eventually, output_of
from services import S3, Gcs, Service

BAD_INPUT = 2
LOCAL_MPIRUN = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_prte_if_include": "lo",
}


def test_a_disturbed_job_gives_the_bytes_of_a_local_run(service: Service, host: Host) -> None:
    job = Job(service, host)
    output_of(job.start("check", "bucket.toml", f"--model-dir={job.out}"))
    first = job.train(ENDLESS)
    status = job.status_when(lambda now: now["checkpoint"] > 0 and running(now, "worker"))
    second = job.train(ENDLESS)
    service.front.inject(service.writes + ".*checkpoints/", answer(503), answer(429))
    for role in ("worker", "ps"):
        os.kill(running(status, role)[0], signal.SIGKILL)
    assert json.loads(output_of(job.start("status", job.out, "--json")))["state"] == "running"
    assert f"{job.out} is in use by a running job" in output_of(second, BAD_INPUT)
    recovered = job.status_when(lambda now: now["recoveries"] >= 2)
    saved = job.status_when(lambda now: now["checkpoint"] > recovered["checkpoint"])["checkpoint"]
    first.kill()

    resumed = job.train(ENDLESS)
    job.status_when(lambda now: running(now, "master") != running(status, "master"))
    joiner = job.start("train", "--role=worker", f"--model-dir={job.out}")
    job.status_when(lambda now: len(running(now, "worker")) == 3)
    assert "stopped" in output_of(job.start("stop", job.out))
    origin = output_of(resumed, STOPPED).split("resuming from the checkpoint of step ")[1]
    assert int(origin.split()[0]) >= saved
    assert "joining as worker 2" in output_of(joiner, STOPPED)

    steps = json.loads(job.file("result.json"))["steps"] + 10
    last = job.train(steps)
    assert "is alive" not in output_of(last), "the stopped job did not free its lease"
    job.expect_local_weights(steps)
    scores = [output_of(job.start("evaluate", out, "--json")) for out in (job.out, "calm")]
    assert scores[0].splitlines()[-1].replace(job.out, "calm") == scores[1].splitlines()[-1]

    events = [json.loads(line)["event"] for line in job.file("events.jsonl").splitlines()]
    story = [event for event in events if event in ("started", "stopped", "finished")]
    assert story == ["started", "started", "stopped", "started", "finished"]
    assert b"finished" in job.file("logs/master-0.log")
    assert job.file("logs/supervisor-master-0.log").count(b"ends with status") == 2
    assert not list(host.home.glob(f"{service.scheme}:*"))


def test_shuffled_records_do_not_cost_a_request_each(s3: S3, host: Host) -> None:
    output_of(Job(s3, host).train(10))
    assert len(s3.front.seen("^GET .*images.idx")) < 50


def test_ranks_share_a_bucket(service: Service, host: Host) -> None:
    job = Job(service, host)
    mpirun = shutil.which("mpirun")
    assert mpirun
    train = [str(BUILD / "holdfast"), "train", "bucket.toml", f"--model-dir={job.out}"]
    words = output_of(host.start(mpirun, "-np", "2", *train, **LOCAL_MPIRUN))
    assert "2 workers" in words
    job.expect_local_weights(100)


def test_the_tasks_of_tf_config_share_a_bucket(service: Service, host: Host) -> None:
    job = Job(service, host)
    with contextlib.ExitStack() as stack:
        cluster = {}
        for kind in ("worker", "ps", "evaluator", "chief"):
            reservation = stack.enter_context(socket.socket())
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind(("127.0.0.1", 0))
            cluster[kind] = [f"127.0.0.1:{reservation.getsockname()[1]}"]
        train = ["train", "bucket.toml", f"--model-dir={job.out}", "--set=eval.every_steps=10"]
        train.append("--set=train.max_steps=20")
        configs = [{"cluster": cluster, "task": {"type": kind, "index": 0}} for kind in cluster]
        for task in [job.start(*train, TF_CONFIG=json.dumps(config)) for config in configs]:
            assert "finished: 20 steps" in output_of(task)
    assert job.file("best/model.safetensors")
    job.expect_local_weights(20)


def test_inspects_a_table_and_a_checkpoint(service: Service, host: Host) -> None:
    job = Job(service, host)
    service.put("tables/a.csv", b"height,kind\n1.5,oak\n2.5,elm\n")
    for path in ("tables/a.csv", "tables"):
        assert "[features]" in output_of(job.start("inspect", f"{service.root}/{path}"))
    output_of(job.train(10))
    assert "dense_1" in output_of(job.start("inspect", f"{job.out}/checkpoints/step-10"))


@pytest.mark.parametrize("file", ["step-10/shard", "control/records/1", "result.json"])
def test_a_refusal_is_not_taken_for_damage(s3: S3, host: Host, file: str) -> None:
    job = Job(s3, host)
    output_of(job.train(10))
    s3.front.always(f"GET .*/{file}", answer(403))
    train = job.train(20)
    words = train.communicate(timeout=TIMEOUT)[0]
    assert train.returncode != 0
    assert "HTTP 403" in words
    assert "--from-step" not in words
    assert json.loads(job.file("result.json"))["steps"] == 10


def test_an_outage_is_not_taken_for_a_damaged_checkpoint(s3: S3, host: Host) -> None:
    job = Job(s3, host)
    output_of(job.train(10))
    s3.front.always(s3.reads + r".*/step-10/(?!manifest)", answer(503))
    flags = [f"--model-dir={job.out}", "--set=train.max_steps=20"]
    check = job.start("check", "bucket.toml", *flags, HOLDFAST_BUCKET_TIMEOUT="1")
    words = output_of(check, STOPPED)
    assert "HTTP 503" in words
    assert "--from-step" not in words


def test_a_job_whose_lease_is_removed_ends(s3: S3, host: Host) -> None:
    job = Job(s3, host)
    train = job.train(ENDLESS)
    job.status_when(lambda now: now["step"] > 0)
    # A renewal that is under way may put it back.
    remove = host.driver(job.out)
    eventually(lambda: remove("remove", "control/leases") or train.poll() is not None)
    assert f"{job.out} was removed, or taken by another job" in output_of(train, 1)


def test_every_host_is_lost_in_turn_and_no_step_is_replayed(s3: S3, host: Host) -> None:
    job = Job(s3, host)
    flags = [f"--model-dir={job.out}", f"--set=train.max_steps={ENDLESS}"]

    def start(rank: int) -> subprocess.Popen[str]:
        place = {"RANK": str(rank), "WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1"}
        place |= {"HOLDFAST_HOST": f"127.0.0.{rank + 1}", "HOLDFAST_LEASE_SECONDS": "3"}
        return job.start(
            "train", "bucket.toml", *flags, "--set=checkpoint.every_steps=1000", **place
        )

    def has_hosts(count: int, without: str = "") -> Callable[[Any], bool]:
        return lambda now: (
            now["copies"] == 2
            and now["replicas"][0]["host"] != without
            and len(running(now, "worker")) == len(running(now, "ps")) == count
        )

    tasks = [start(rank) for rank in range(3)]
    for rank in range(3):
        job.status_when(has_hosts(3))
        tasks[rank].kill()
        job.status_when(has_hosts(2, without=f"127.0.0.{rank + 1}"))
        tasks[rank] = start(rank)
    job.status_when(has_hosts(3))
    output_of(job.start("stop", job.out))
    assert "rejoining the job" in output_of(tasks[0], STOPPED)
    result = json.loads(job.file("result.json"))
    assert {recovery["steps_replayed"] for recovery in result["recoveries"]} == {0}
    output_of(job.train(result["steps"] + 10))
    job.expect_local_weights(result["steps"] + 10)


def test_a_chief_that_begins_again_gets_the_key_of_the_hosts_that_waited(
    s3: S3, host: Host
) -> None:
    job = Job(s3, host)
    train = ["train", "bucket.toml", f"--model-dir={job.out}", f"--set=train.max_steps={ENDLESS}"]
    chief = job.start(*train, "--role=master", HOLDFAST_LEASE_SECONDS="3")
    # An evaluator never takes over.
    evaluator = job.start(*train, "--role=evaluator", HOLDFAST_LEASE_SECONDS="3")
    before = job.status_when(lambda now: running(now, "evaluator"))
    chief.kill()
    job.start(*train, "--role=master", HOLDFAST_LEASE_SECONDS="3")
    job.status_when(
        lambda now: (
            running(now, "master") != running(before, "master")
            and running(now, "evaluator") == running(before, "evaluator")
        )
    )
    assert evaluator.poll() is None


def test_reading_the_bucket_is_not_enough_to_join(s3: S3, host: Host) -> None:
    job = Job(s3, host)
    job.train(ENDLESS)
    job.status_when(lambda now: now["step"] > 0)
    assert not job.file("control/key")
    s3.front.always(s3.writes + ".*key-requests", answer(403))
    joiner = job.start("train", "--role=worker", f"--model-dir={job.out}")
    assert "HTTP 403" in output_of(joiner, BAD_INPUT)


def test_a_task_that_waits_for_its_chief_backs_off(s3: S3, host: Host) -> None:
    job = Job(s3, host)
    flags = [f"--model-dir={job.out}", "--role=worker", "--set=cluster.wait_seconds=10"]
    assert "no master came" in output_of(job.start("train", "bucket.toml", *flags), STOPPED)
    assert len(s3.front.requests) < 100


def test_a_bucket_that_cannot_be_used_is_refused_before_step_1(gcs: Gcs, host: Host) -> None:
    job = Job(gcs, host)
    for command in ("check", "train"):
        absent = job.start(command, "local.toml", f"--model-dir={gcs.root}x/out")
        assert "there is no such bucket" in output_of(absent, BAD_INPUT)
    assert "holds no job" in output_of(job.start("status", job.out), BAD_INPUT)
    gcs.front.always(gcs.writes, answer(403, b'{"error": {"message": "read only"}}'))
    for command in ("check", "train"):
        refused = job.start(command, "local.toml", f"--model-dir={job.out}")
        assert "read only" in output_of(refused, BAD_INPUT)
