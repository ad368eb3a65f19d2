"""Jobs and commands while a service fails for longer than a request is retried."""

import json
import shutil
import subprocess

import pytest
from job import STOPPED, Job
from loopback import Fault, Reply, Request, Serve, Server, answer
from product import BUILD, Host, output_of
from services import S3, Gcs
from test_jobs import BAD_INPUT, LOCAL_MPIRUN

EXAMPLES = 32
STEPS = 4
UNAVAILABLE = "the service is unavailable"
# A request is tried at most 8 times in a second, so these outlast three.
OUTAGE = [answer(503)] * 25
DATA = "^GET .*/data/"
EARLY_STOPPING = ["--set=eval.every_steps=2", "--set=eval.patience=5"]


@pytest.fixture
def job(s3: S3, host: Host) -> Job:
    host.variables["HOLDFAST_BUCKET_TIMEOUT"] = "1"
    return Job(s3, host, EXAMPLES)


def train_words(job: Job, wait: int = 50) -> list[str]:
    """Two crashes would fail this job."""
    settings = [f"--set=cluster.wait_seconds={wait}", "--set=cluster.max_restarts=2"]
    settings.append(f"--set=train.max_steps={STEPS}")
    return ["train", "bucket.toml", f"--model-dir={job.out}", *settings]


def under_mpirun(job: Job, words: list[str]) -> subprocess.Popen[str]:
    mpirun = shutil.which("mpirun")
    assert mpirun
    return job.host.start(mpirun, "-np", "2", str(BUILD / "holdfast"), *words, **LOCAL_MPIRUN)


def line_with(text: str, process: subprocess.Popen[str]) -> str:
    assert process.stdout
    lines = []
    for line in process.stdout:
        if text in line:
            return line
        lines.append(line)
    raise AssertionError("".join(lines))


def after_the_checks(job: Job, pattern: str, faults: list[Fault]) -> None:
    """The faults begin when the chief has passed its checks, and starts its replicas."""

    def begin(request: Request, serve: Serve) -> Reply:
        job.service.front.inject(pattern, *faults)
        return serve(request)

    job.service.front.inject("^PUT .*/control/job", begin)


@pytest.mark.parametrize("pattern", ["", DATA, "^PUT .*/probe", "^PUT .*/records/"])
def test_a_start_waits(job: Job, pattern: str) -> None:
    job.service.front.always(pattern, answer(503))
    train = job.start(*train_words(job), "--workers=1")
    assert UNAVAILABLE in line_with("trying again", train)
    job.service.front.outages.clear()
    output_of(train)
    job.expect_local_weights(STEPS)


@pytest.mark.parametrize("pattern", ["", DATA])
def test_ranks_wait_at_their_start(job: Job, pattern: str) -> None:
    job.service.front.always(pattern, answer(503))
    train = under_mpirun(job, train_words(job))
    line_with("trying again", train)
    job.service.front.outages.clear()
    output_of(train)
    job.expect_local_weights(STEPS)


def test_a_start_waits_for_a_metadata_server_to_listen(gcs: Gcs, host: Host, late: Server) -> None:
    job = Job(gcs, host, EXAMPLES)
    gcs.tokens = {"token"}
    late.always("", answer(200, b'{"access_token": "token", "expires_in": 3599}'))
    del host.variables["STORAGE_EMULATOR_HOST"], host.variables["NO_GCE_CHECK"]
    host.variables |= {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": gcs.front.url,
        "GCE_METADATA_HOST": late.host,
        "HOLDFAST_BUCKET_TIMEOUT": "3",
    }
    train = job.start(*train_words(job), "--workers=1")
    assert "Google's metadata server gave no token" in line_with("trying again", train)
    late.listen()
    assert f"finished: {STEPS} steps" in output_of(train)


@pytest.mark.parametrize("pattern", ["", DATA, "^PUT .*/probe"])
@pytest.mark.parametrize("kind", ["chief", "worker"])
def test_a_task_that_cannot_start_is_stopped(
    job: Job, late: Server, issuer: Server, kind: str, pattern: str
) -> None:
    job.service.front.always(pattern, answer(503))
    cluster = {"chief": [late.host], "worker": [issuer.host]}
    config = json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}})
    words = output_of(job.start(*train_words(job, wait=2), TF_CONFIG=config), STOPPED)
    assert words.splitlines()[-1].startswith("stopped: ")
    assert UNAVAILABLE in words.splitlines()[-1]


def test_every_command_is_stopped(job: Job) -> None:
    job.service.front.always("", answer(503))
    brief = "--set=cluster.wait_seconds=2"
    commands = [
        [*train_words(job, wait=2), "--role=worker"],
        ["train", "bucket.toml", "--model-dir=out", brief],
        ["train", "local.toml", "--model-dir=out", f"--set=init.from={job.out}", brief],
        ["check", "bucket.toml"],
        ["inspect", f"{job.service.root}/data/labels.idx"],
        ["predict", job.out, "--data=images.idx"],
        *([command, job.out] for command in ("status", "stop", "evaluate", "export")),
    ]
    processes = [job.start(*command) for command in commands]
    for process in [*processes, under_mpirun(job, train_words(job, wait=20))]:
        assert UNAVAILABLE in output_of(process, STOPPED), process.args


def test_a_refusal_is_not_waited_out(job: Job) -> None:
    train = train_words(job, wait=3600)
    anonymous = job.start(*train, AWS_ACCESS_KEY_ID="")
    job.service.front.always("", answer(403))
    for process in (anonymous, job.start(*train)):
        assert "HTTP 403" in output_of(process, BAD_INPUT)


@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param(DATA, id="workers"),
        pytest.param("^GET .*/records/", id="master"),
        pytest.param("^PUT .*/export/model.safetensors", id="export"),
        pytest.param("^GET .*/export/model.safetensors", id="evaluation"),
    ],
)
def test_a_running_job_waits(job: Job, pattern: str) -> None:
    after_the_checks(job, pattern, OUTAGE)
    output_of(job.start(*train_words(job), "--workers=1"))
    assert json.loads(job.file("result.json"))["eval"]
    job.expect_local_weights(STEPS)


@pytest.mark.parametrize("file", ["step-2/shard", "step-4/shard", "best/model.safetensors"])
def test_early_stopping_waits_for_what_it_exports(job: Job, file: str) -> None:
    job.service.front.inject(f"^PUT .*/{file}", *OUTAGE)
    output_of(job.start(*train_words(job), "--workers=1", *EARLY_STOPPING))
    length = f"--set=train.max_steps={STEPS}"
    output_of(job.start("train", "local.toml", "--model-dir=calm", length, *EARLY_STOPPING))
    weights = "export/model.safetensors"
    assert job.file(weights) == (job.host.home / "calm" / weights).read_bytes()


@pytest.mark.parametrize(
    "pattern", [DATA, "^GET .*/records/", "^PUT .*/export/", "^PUT .*/result.json"]
)
def test_a_running_job_is_stopped_and_resumes(job: Job, pattern: str) -> None:
    after_the_checks(job, pattern, OUTAGE * 100)
    output_of(job.start(*train_words(job, wait=5), "--workers=1"), STOPPED)
    assert job.service.front.faults
    job.service.front.faults.clear()
    output_of(job.start(*train_words(job), "--workers=1"))
    job.expect_local_weights(STEPS)
