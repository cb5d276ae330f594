"""Compiles each module that has a .pxd beside it. Without a C compiler the same source runs interpreted."""

import os
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Errors
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

# Cython's helpers go into one module, not into every one, which halves the time to compile.
SHARED_HELPERS = "kop._cython_helpers"
Errors.LEVEL = 2  # Below that, Cython warns of `inline` in a .pxd, which is the only place where plain Python can ask.


class BuildAllOrNothing(build_ext):
    """Compiled modules call each other in C, so none can work beside an interpreted one."""

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            self.warn(f"kop will run interpreted, because it could not be compiled: {error}")
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions = []


def extension(name, source):
    chosen = [flag for flag in os.environ.get("CFLAGS", "").split() if flag.startswith("-O")]
    level = chosen[-1] if chosen else "-O2"
    return Extension(name, [source], extra_compile_args=[level, "-g0", "-w"])  # Nobody can act on generated C.


modules = [
    extension(".".join(pxd.with_suffix("").parts[1:]), str(pxd.with_suffix(".py")))
    for pxd in sorted(Path("src").rglob("*.pxd"))
]
Path("build/cython").mkdir(parents=True, exist_ok=True)
setup(
    ext_modules=cythonize(
        [*modules, extension(SHARED_HELPERS, "build/cython/_cython_helpers.c")],
        build_dir="build/cython",
        include_path=["src"],
        shared_utility_qualified_name=SHARED_HELPERS,
        # C types come from the .pxd files alone. Bounds checks stay on: the input is untrusted.
        compiler_directives={"language_level": 3, "annotation_typing": False, "boundscheck": True},
    ),
    cmdclass={"build_ext": BuildAllOrNothing},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
