"""Has gdb use the host's pretty-printers for libstdc++ and Rust. It loads none for a file from a remote target."""

import glob
import importlib
import os
import subprocess
import sys
from typing import Any

gdb: Any = importlib.import_module("gdb")


def add_libstdcxx_printers(objfile: Any) -> None:
    sys.path.extend(glob.glob("/usr/share/gcc*/python"))
    importlib.import_module("libstdcxx.v6").register_libstdcxx_printers(objfile)


def add_rust_printers(objfile: Any) -> None:
    # In the working folder, a toolchain file would choose what runs.
    rustc = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, cwd="/", check=False)
    sys.path.append(os.path.join(rustc.stdout.strip() or "/usr", "lib/rustlib/etc"))
    importlib.import_module("gdb_lookup").register_printers(objfile)


def is_first_of_rust(objfile: Any) -> bool:
    if any(getattr(it, "name", "") == "rust" for other in objfile.progspace.objfiles() for it in other.pretty_printers):
        return False
    try:
        return gdb.parse_and_eval("&__rustc_debug_gdb_scripts_section__") is not None
    except gdb.error:
        return False


def add_printers(event: Any) -> None:
    objfile = event.new_objfile
    try:
        if os.path.basename(objfile.filename).startswith("libstdc++.so"):
            add_libstdcxx_printers(objfile)
        elif is_first_of_rust(objfile):
            add_rust_printers(objfile)
    except (ImportError, OSError) as error:
        gdb.write(f"The host has no pretty-printers for {objfile.filename}: {error}\n")


gdb.events.new_objfile.connect(add_printers)
