"""Compiles each module that has a .pxd beside it. Without a C compiler the same source runs interpreted."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = cythonize(
    [
        Extension(".".join(pxd.with_suffix("").parts[1:]), [str(pxd.with_suffix(".py"))], extra_compile_args=["-g0"])
        for pxd in sorted(Path("src").rglob("*.pxd"))
    ],
    build_dir="build/cython",
    include_path=["src"],
    # C types come from the .pxd files alone. Bounds checks stay on: the input is untrusted.
    compiler_directives={"language_level": 3, "annotation_typing": False, "boundscheck": True},
)
for extension in extensions:
    extension.optional = True

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
