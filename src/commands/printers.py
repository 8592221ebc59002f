"""Has gdb use the host's pretty-printers for libstdc++ and Rust. It loads none for a file from a remote target."""

import glob
import importlib
import os
import shutil
import subprocess
import sys
from typing import Any

gdb: Any = importlib.import_module("gdb")


def add_libstdcxx_printers(event: Any) -> None:
    if os.path.basename(event.new_objfile.filename).startswith("libstdc++.so"):
        sys.path.extend(glob.glob("/usr/share/gcc*/python"))
        try:
            importlib.import_module("libstdcxx.v6").register_libstdcxx_printers(event.new_objfile)
        except ImportError:
            gdb.write("The host has no pretty-printers for libstdc++.\n")


def trust_rust_printers() -> None:
    """A Rust program names its script, and gdb then looks for that among the sources."""
    if shutil.which("rustc"):
        root = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, cwd="/").stdout.strip()
        folder = os.path.join(root, "lib/rustlib/etc")
        if root and os.path.isdir(folder):
            sys.path.append(folder)
            gdb.execute(f"add-auto-load-safe-path {folder}")
            gdb.execute(f'directory "{folder}"', to_string=True)


gdb.events.new_objfile.connect(add_libstdcxx_printers)
trust_rust_printers()
