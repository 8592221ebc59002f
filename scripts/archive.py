#!/usr/bin/env python3
"""Builds the release archive: the command, its manual pages, completions, the manual and all licences."""

import argparse
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
COMPLETIONS = {
    "bash": "bash-completion/completions/sysemu",
    "fish": "fish/vendor_completions.d/sysemu.fish",
    "zsh": "zsh/site-functions/_sysemu",
}
NOTICE_PREFIXES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")

Package = dict[str, Any]


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=CHECKOUT, text=True)


def build(profile: str) -> Path:
    messages = output("cargo", "build", "--locked", f"--profile={profile}", "--message-format=json-render-diagnostics")
    paths = (json.loads(line).get("executable") for line in messages.splitlines())
    return Path(next(path for path in paths if path))


def linked_packages(host: str) -> list[Package]:
    """Every crate in the command, its own among them."""
    tree = output("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    return [package for package in metadata["packages"] if (package["name"], f"v{package['version']}") in linked]


def notices(package: Package) -> Iterator[str]:
    """The licence of a crate, and that of any C library which it carries in a folder."""
    folder = Path(package["manifest_path"]).parent
    yield f"{'=' * 79}\n{package['name']} {package['version']}: {package['license']}"
    yield from (f"By {author}" for author in package["authors"])
    for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
        if path.is_file() and path.name.upper().startswith(NOTICE_PREFIXES):
            yield f"\n--- {path.relative_to(folder)}\n\n{path.read_text(errors='replace')}"


def fill(root: Path, executable: Path, packages: list[Package]) -> None:
    """Lays the files out as under /usr/local."""
    share, documents = root / "share", root / "share/doc/sysemu"
    (root / "bin").mkdir(parents=True)
    shutil.copy(executable, root / "bin/sysemu")
    output(executable, "man", "--into", share / "man/man1")
    for shell, name in COMPLETIONS.items():
        (share / name).parent.mkdir(parents=True)
        (share / name).write_text(output(executable, "completions", shell))
    shutil.copytree(CHECKOUT / "docs", documents / "docs")
    for path in [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *CHECKOUT.glob("LICENSE*")]:
        shutil.copy(path, documents)
    texts = (text for package in packages if package["source"] for text in notices(package))
    (documents / "THIRD-PARTY-LICENSES").write_text("\n".join(texts))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(os.getenv("CARGO_TARGET_DIR", CHECKOUT / "target"), "dist"))
    parser.add_argument("--profile", default="release", help="the Cargo profile")
    parser.add_argument("--executable", type=Path, help="pack this build, and make none")
    args = parser.parse_args()
    executable = args.executable.resolve() if args.executable else build(args.profile)
    host = output("rustc", "--print", "host-tuple").strip()
    name = f"sysemu-{output(executable, '--version').split()[-1]}-{host}"
    args.out.mkdir(parents=True, exist_ok=True)
    archive = args.out / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w:gz") as packed:
        fill(Path(folder, name), executable, linked_packages(host))
        packed.add(Path(folder, name), name, filter=anonymous)
    print(archive)


if __name__ == "__main__":
    main()
