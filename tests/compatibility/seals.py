"""A fixture's list of contents. It shows any change, and brings back the empty directories that git drops."""

import hashlib
import shutil
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
CONTENTS = "CONTENTS"

_SEALS_FILE = Path(__file__).with_name("seals.txt")
SEALS = dict(line.split() for line in _SEALS_FILE.read_text().splitlines())
"""By release, the SHA-256 of its list. Once a release is out, its line is never changed or removed."""


def digest(data):
    return hashlib.sha256(data).hexdigest()


def lines_of_files(root):
    paths = sorted(path for path in root.rglob("*") if path.is_file() and path != root / CONTENTS)
    return [f"{digest(path.read_bytes())} {path.relative_to(root)}" for path in paths]


def keep(root, release):
    """Makes `root` the release's fixture."""
    empty = sorted(path for path in root.rglob("*") if path.is_dir() and not any(path.iterdir()))
    lines = [*lines_of_files(root), *(f"empty {path.relative_to(root)}" for path in empty)]
    (root / CONTENTS).write_text("".join(f"{line}\n" for line in lines))
    for path in empty:
        path.rmdir()  # So that the fixture is here as it is in a clone.
    if release in SEALS:
        shutil.rmtree(FIXTURES / release)
    shutil.copytree(root, FIXTURES / release, copy_function=shutil.copyfile)
    seals = SEALS | {release: digest((root / CONTENTS).read_bytes())}
    _SEALS_FILE.write_text("".join(f"{name} {seal}\n" for name, seal in seals.items()))


def copy_of(release, target):
    """Even SQLite's reading changes files, so a fixture is never opened where it lies."""
    shutil.copytree(FIXTURES / release, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for line in (target / CONTENTS).read_text().splitlines():
        if line.startswith("empty "):
            (target / line.removeprefix("empty ")).mkdir(parents=True, exist_ok=True)
    return target
