"""Builds the C++ extension with CMake, against the torch that is already installed."""

import os
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TORCH_SERIES = "2.9"
# Not pip's temporary folder, so that the next build compiles only what has changed.
BUILD = Path("build", "cmake")


def find_torch() -> Path | None:
    """Returns the folder of a supported torch, looking outside pip's isolated build too.

    Listing torch as a build requirement would unpack a second copy of several gigabytes.
    """
    if given := os.environ.get("TORCH_ROOT"):
        return Path(given).resolve()
    outside = [sysconfig.get_path("platlib"), site.getusersitepackages(), *site.getsitepackages()]
    for folder in [*sys.path, *outside]:
        if any(Path(folder).glob(f"torch-{TORCH_SERIES}.*-info")):
            return Path(folder, "torch").resolve()
    return None


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        torch_root = find_torch()
        if torch_root is None:
            raise SystemExit(f'Building needs torch: pip install "torch=={TORCH_SERIES}.*"')
        output = Path(self.get_ext_fullpath(extension.name)).resolve().parent
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output,
            "Python_EXECUTABLE": sys.executable,
            "TORCH_ROOT": torch_root,
            "TXS_WERROR": os.environ.get("TXS_WERROR", "OFF"),
        }
        defines = [f"-D{name}={value}" for name, value in options.items()]
        # pip's build tools move between runs, and `cmake --fresh` would delete the objects too.
        (BUILD / "CMakeCache.txt").unlink(missing_ok=True)
        subprocess.check_call(["cmake", "-GNinja", "-B", BUILD, *defines])
        subprocess.check_call(["cmake", "--build", BUILD])


setup(
    ext_modules=[Extension("torch_xla_status._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=[] if find_torch() else [f"torch=={TORCH_SERIES}.*"],
)
