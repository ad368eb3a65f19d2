"""notices.py BUILD WHEEL: adds to an unpacked wheel the notices of the libraries in it.

Those are the libraries that auditwheel has bundled, and those whose headers were compiled in. Each
notice is the copyright file of the Debian package that the library came from.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

COMMON_LICENSES = Path("/usr/share/common-licenses")
# These objects are not in the wheel, or add only NVIDIA's headers, which are not Debian's.
OTHER_OBJECTS = re.compile(r"(tests|scripts|bench)/|.*/holdfast_(cuda|nccl)\.dir/|.*\.cu\.o$")

INTRODUCTION = """\
This wheel holds the libraries below, unchanged but for their names and search paths, or code from
their headers. Apache Arrow's notices are in holdfast/_bin/arrow/. Each of the others is from
Debian, and its notice is PACKAGE/copyright in this folder. The licenses that those refer to in
/usr/share/common-licenses are in common-licenses/. On Debian, `apt-get source SOURCE=VERSION`
fetches a library's source. The GPU modules were compiled with NVIDIA's CUDA toolkit, and load
NVIDIA's libraries from their own wheels.

"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def bundled_libraries(build: Path, wheel: Path) -> set[Path]:
    """The system's files of which the wheel has copies."""
    loaded = output_of(
        "ldd",
        build / "holdfast",
        build / "libholdfast_python.so",
        build / "modules/libholdfast_mpi.so",
    )
    files = (Path(name).resolve() for name in re.findall(r"=> (/\S+)", loaded))
    by_name = {file.name: file for file in files}
    libraries = set()
    for copy in wheel.glob("*.libs/*"):
        name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name, count=1)
        if name.startswith(("libarrow.", "libparquet.")):
            continue
        if name not in by_name:
            sys.exit(f"notices.py: the build does not load {name}, which the wheel holds")
        libraries.add(by_name[name])
    return libraries


def included_headers(build: Path) -> set[Path]:
    """The headers from outside the project that the compiler has read."""
    names = set()
    for entry in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        title, *lines = entry.splitlines()
        if not OTHER_OBJECTS.match(title.partition(":")[0]):
            names.update(lines)
    files = {(build / name.strip()).resolve() for name in names}
    own = (Path(__file__).resolve().parents[1], build.resolve())
    return {
        file
        for file in files
        if not any(map(file.is_relative_to, own)) and "pyarrow" not in file.parts
    }


def by_package(files: Iterable[Path]) -> dict[str, list[Path]]:
    unowned = set(files)
    # /lib is a link to /usr/lib, and a package may list its files under either.
    names = {name: file for file in unowned for name in (str(file), str(file).removeprefix("/usr"))}
    found = subprocess.run(["dpkg-query", "--search", *names], capture_output=True, text=True)
    packages = defaultdict(list)
    for owner, name in re.findall(r"^([\w.+-]+)\S*: (/.*)$", found.stdout, re.MULTILINE):
        if (file := names[name]) in unowned:
            unowned.remove(file)
            packages[owner].append(file)
    if unowned:
        sys.exit(f"notices.py: {min(unowned)} is of no Debian package, and so has no notice")
    return packages


def copy_notice(package: str, folder: Path) -> None:
    notice = Path("/usr/share/doc", package, "copyright")
    if not notice.is_file():
        sys.exit(f"notices.py: {notice} is missing; install {package} again, with its documents")
    (folder / package).mkdir()
    shutil.copyfile(notice, folder / package / "copyright")


def main(build: Path, wheel: Path) -> None:
    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses"
    shutil.copytree(COMMON_LICENSES, folder / COMMON_LICENSES.name)
    libraries = bundled_libraries(build, wheel)
    lines = []
    for package, files in sorted(by_package(libraries | included_headers(build)).items()):
        copy_notice(package, folder)
        source = output_of(
            "dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}\n", package
        ).split()[0]
        held = ", ".join(sorted(file.name for file in files if file in libraries))
        lines.append(f"{package} ({source}): {held or 'headers'}\n")
    (folder / "NOTICES.txt").write_text(INTRODUCTION + "".join(lines))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
