"""`breakpoints` finds a function however a program reaches it. The audit's tests run the same programs."""

import subprocess
from pathlib import Path

import pytest

import sysemu

BUILD = Path(__file__).parents[2] / "tests/programs/functions/build.sh"
PROGRAMS = [
    f"{place}-{kind}{bits}" for bits in [32, 64] for kind in ["plain", "indirect"] for place in ["own", "lib", "dl"]
]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    subprocess.run([BUILD], cwd=folder, check=True, capture_output=True)
    lines = "".join(f'type "{folder}/{name} key; echo status $?\\n"\nwait "status 0"\n' for name in PROGRAMS)
    return sysemu.record(tmp_path_factory.mktemp("run") / "run.rec", steps=lines, include=[folder]).path


def test_each_call_is_found_forwards_with_its_arguments(recording):
    calls = [call.value for call in sysemu.open(recording).breakpoints("digest")]
    assert [(call.process.name, call.arguments[1]) for call in calls] == [(name, 7) for name in PROGRAMS]


def test_each_call_is_found_by_a_search_that_starts_after_the_loader_has_run(recording):
    for key in sysemu.open(recording).breakpoints("make_key"):
        execution = sysemu.open(recording)
        assert execution.breakpoints("digest").get_after(key.time).value.process == key.value.process
