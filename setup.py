"""Builds the kernels. Where there is no compiler the install goes on without them."""

import os
import sys
from pathlib import Path

import nanobind
from setuptools import Extension, setup

KERNELS = Path("textnn/runtime/kernels")
NANOBIND = Path(nanobind.include_dir()).parent

if sys.platform == "win32":
    flags = ["/std:c++17", "/O2", "/utf-8", "/bigobj"]
else:
    flags = ["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-math-errno"]
    flags += ["-mmacosx-version-min=10.15"] if sys.platform == "darwin" else []

setup(
    ext_modules=[
        Extension(
            "textnn.runtime._kernels",
            sources=sorted(path.as_posix() for path in KERNELS.rglob("*.cpp")),
            depends=sorted(path.as_posix() for path in KERNELS.rglob("*.h")),
            include_dirs=[str(NANOBIND / name) for name in ("include", "src", "ext/robin_map/include")],
            define_macros=[("NB_COMPACT_ASSERTIONS", None)],
            extra_compile_args=flags,
            language="c++",
            optional=not os.environ.get("TEXTNN_REQUIRE_KERNELS"),
        )
    ]
)
