"""The wheel that HOLDFAST_WHEEL names, in an environment that has only it and NumPy."""

import os
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

JOB = """
[data]
train = { x = "x.npy", label = "labels.npy" }
[features]
x = { type = "number", shape = [4] }
label = { type = "class", count = 2 }
[model]
layers = [{ type = "dense", input = "x", units = 2 }]
loss = { type = "softmax_cross_entropy", target = "label" }
[train]
batch_size = 16
slices = 2
epochs = 2
"""


def run(*command: str | Path, status: int = 0, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def site_of(prefix: Path) -> Path:
    return next(prefix.glob("lib/python3*/site-packages"))


@pytest.fixture(scope="module")
def wheel() -> Path:
    if "HOLDFAST_WHEEL" not in os.environ:
        pytest.skip("HOLDFAST_WHEEL is not set; scripts/wheel makes one")
    return Path(os.environ["HOLDFAST_WHEEL"]).resolve()


@pytest.fixture(scope="module")
def prefix(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("bare environment")
    venv.create(folder, symlinks=True)
    numpy = metadata.distribution("numpy")
    for name in {file.parts[0] for file in numpy.files or ()} - {".."}:
        (site_of(folder) / name).symlink_to(str(numpy.locate_file(name)))
    # Without an index, this fails if the wheel asks for anything more.
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", str(folder / "bin/python")]
    run(*pip, "install", "--no-index", "--no-compile", wheel)
    return folder


@pytest.fixture
def job(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> str:
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(1).normal(size=(64, 4)).astype(np.float32)
    np.save("x.npy", x)
    np.save("labels.npy", (x[:, 0] > 0).astype(np.int64))
    Path("job.toml").write_text(JOB)
    return "job.toml"


def test_one_wheel_serves_every_python(wheel: Path, prefix: Path) -> None:
    assert re.fullmatch(r"holdfast_train-[\d.]+-py3-none-manylinux_\w+\.whl", wheel.name)
    (installed,) = metadata.distributions(name="holdfast-train", path=[str(site_of(prefix))])
    assert installed.metadata["Requires-Python"] == ">=3.10"
    assert (site_of(prefix) / "holdfast/py.typed").exists()
    assert run(prefix / "bin/holdfast", "--version") == f"holdfast {installed.version}\n"


def test_command_trains_alone_and_under_mpirun(prefix: Path, job: str) -> None:
    Path("linked").symlink_to(prefix / "bin/holdfast")
    run("./linked", "train", job, "--model-dir", "alone")
    over_mpi = ["--ps", "0", "--cluster.transport=mpi"]
    run(
        "mpirun",
        "-np",
        "2",
        prefix / "bin/holdfast",
        "train",
        job,
        "--model-dir",
        "ranks",
        *over_mpi,
    )
    weights = "export/model.safetensors"
    assert Path("alone", weights).read_bytes() == Path("ranks", weights).read_bytes()


def test_parquet_needs_no_pyarrow(prefix: Path, job: str) -> None:
    run(prefix / "bin/holdfast", "train", job, "--model-dir", "out")
    predict = '"$0" predict out --data x=x.npy --format parquet >answers && "$0" inspect answers'
    assert "Parquet" in run("sh", "-c", predict, prefix / "bin/holdfast")


@pytest.mark.parametrize("name", ["holdfast", "libholdfast_python.so", "libholdfast_arrow.so"])
def test_needs_only_the_runtimes_of_the_system(prefix: Path, name: str) -> None:
    loaded = re.findall(
        r"(\S+)\.so\S* => (.*)", run("ldd", site_of(prefix) / "holdfast/_bin" / name)
    )
    of_system = {library for library, path in loaded if not path.startswith(str(prefix))}
    assert "libc" in of_system
    of_glibc = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}
    assert of_system <= of_glibc | {"libstdc++", "libgcc_s", "libz"}
    assert not [library for library, _ in loaded if re.match("libmpi|libopen-", library)]


@pytest.mark.parametrize("name", ["libholdfast_cuda.so", "libholdfast_nccl.so"])
def test_gpu_modules_load_the_libraries_of_nvidias_wheels(
    name: str, wheel: Path, tmp_path: Path
) -> None:
    """Those wheels are here because PyTorch depends on them."""
    shutil.unpack_archive(wheel, tmp_path, "zip")
    (tmp_path / "nvidia").symlink_to(str(metadata.distribution("torch").locate_file("nvidia")))
    loaded = run("ldd", "-r", tmp_path / "holdfast/_bin" / name)
    paths = re.findall(r"lib(?:cudart|cublas|cudnn|nccl)\.so\S* => (\S+)", loaded)
    assert len(paths) >= 2
    assert all("/nvidia/" in path and path.startswith(str(tmp_path)) for path in paths), loaded
    assert "undefined symbol" not in loaded


def test_works_without_pytorch_until_it_is_asked_for(prefix: Path, tmp_path: Path) -> None:
    call = f"holdfast.fit(None, None, [], optimizer=None, model_dir='{tmp_path}')"
    complaint = run(prefix / "bin/python", "-c", f"import holdfast; {call}", status=1)
    assert "needs PyTorch" in complaint.splitlines()[-1]


def test_import_leaves_the_large_packages_alone() -> None:
    loaded = run(sys.executable, "-c", "import holdfast, sys; print(*sys.modules)").split()
    assert "holdfast" in loaded
    assert not {"torch", "pandas", "polars", "pyarrow"} & set(loaded)


def test_has_a_notice_for_every_library(prefix: Path) -> None:
    (folder,) = site_of(prefix).glob("holdfast_train-*.dist-info/licenses")
    listed = dict(
        re.findall(r"^(\S+) \(\S+=\S+\): (.*)", (folder / "NOTICES.txt").read_text(), re.M)
    )
    assert {"libdnnl2", "libcurl4", "nlohmann-json3-dev", "libcli11-dev"} <= listed.keys()
    for package in listed:
        assert "copyright" in (folder / package / "copyright").read_text().lower(), package
    names = ", ".join(listed.values()).split(", ")
    for library in (site_of(prefix) / "holdfast_train.libs").iterdir():
        name = re.sub(r"-\w{8}\.", ".", library.name)
        assert name in names or name.startswith(("libarrow.", "libparquet."))
    assert "Apache Arrow" in (site_of(prefix) / "holdfast/_bin/arrow/NOTICE.txt").read_text()
    assert (folder / "common-licenses/Apache-2.0").exists()


def test_building_from_source_names_every_missing_package(tmp_path: Path) -> None:
    if shutil.which("cmake") is None:
        pytest.skip("it needs CMake")
    nothing = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"] + [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "PROGRAM")
    ]
    options = ["-DSKBUILD=2", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}", "-GNinja", *nothing]
    complaint = run("cmake", "-S", ROOT, "-B", tmp_path, *options, status=1, CXX="")
    listing = f"source '{ROOT}/scripts/packages.sh' && echo ${{build_packages[@]}}"
    wanted = {name for name in run("bash", "-c", listing).split() if name.endswith("-dev")}
    # Only oneDNN's own CMake package, which the build does not read, asks for OpenCL.
    wanted = wanted - {"ocl-icd-opencl-dev"} | {"g++"}
    assert set(re.findall("apt-get install (.*)", complaint)[0].split()) == wanted
