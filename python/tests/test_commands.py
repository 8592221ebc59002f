"""Recording and auditing through the library."""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest

import sysemu

SECRET = "correct horse"


@pytest.fixture(scope="module")
def keeper(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "keeper"
    source = "#include <unistd.h>\nchar kept[64];\nint main(void) { return read(0, kept, 64) < 0; }"
    subprocess.run(["gcc", "-g", "-x", "c", "-", "-o", path], input=source.encode(), check=True)
    return path


def test_an_audit_gives_a_verdict_and_starts_no_process(keeper, monkeypatch, capfd):
    monkeypatch.delattr(subprocess, "Popen")
    audit = sysemu.audit(keeper, secret=f"{SECRET}\n", sarif=keeper.with_name("log"))
    assert (audit.verdict, audit.report["secret_bytes"]) == ("leak", len(SECRET))
    assert [finding["owner"]["symbol"] for finding in audit.findings if finding["counted"]] == ["kept"]
    assert keeper.with_name("log").exists() and capfd.readouterr() == ("", "")
    sysemu.audit(keeper, allow="kept").assert_clean()


def test_pytest_shows_the_report_of_an_audit_that_is_not_clean(keeper, tmp_path):
    test = tmp_path / "test_keeper.py"
    test.write_text(f"import sysemu\ndef test_keeper():\n    sysemu.audit({str(keeper)!r}).assert_clean()\n")
    done = subprocess.run([sys.executable, "-m", "pytest", test], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "LEAK: " in done.stdout and "written by" in done.stdout
    assert "commands.py" not in done.stdout


@pytest.mark.parametrize("command", ["audit", "record"])
def test_every_option_of_the_command_is_a_keyword(command, tmp_path):
    usage = subprocess.run([sys.executable, "-m", "sysemu", command, "-h"], capture_output=True, text=True, check=True)
    names = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", usage.stdout, re.MULTILINE)) - {"help", "secret"}
    assert {"for", "seed", "force"} <= names
    for name in names:
        # Words are read in order, so the error is about the unknown one only if the first is known.
        with pytest.raises(sysemu.UsageError) as raised:
            getattr(sysemu, command)(tmp_path / "x", **{f"{name.replace('-', '_')}_": "1", "unheard_of": True})
        assert f"unexpected argument '--{name}'" not in str(raised.value)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda run: sysemu.audit("true", max_lifetme="1s"), sysemu.UsageError, "--max-lifetime"),
        (lambda run: sysemu.audit("true", memory="much"), sysemu.UsageError, "is not a size"),
        (lambda run: sysemu.audit("true", secret_file="absent"), sysemu.FileError, "absent"),
        (lambda run: sysemu.audit("true", secret_file=run.path, sarif=run.path), sysemu.OutputError, "an input"),
        (lambda run: sysemu.record(run.path, guest="tiny", for_="1s"), sysemu.OutputError, "exists"),
        (lambda run: sysemu.record("x.rec", firmware=__file__), sysemu.GuestError, "not ELF"),
        (lambda run: sysemu.open("absent.rec"), sysemu.FileError, "absent.rec"),
        (lambda run: sysemu.open(__file__), sysemu.RecordingError, "is not a sysemu recording"),
        (lambda run: run.get_at("asket"), sysemu.QueryError, "did you mean `asked`"),
        (lambda run: run.breakpoints("absent"), sysemu.QueryError, "nothing in this recording"),
    ],
)
def test_an_error_has_the_class_of_its_cause(login, mistake, kind, message):
    with pytest.raises(kind, match=message) as raised:
        mistake(login)
    assert isinstance(raised.value, sysemu.Error)


def test_a_guest_that_prints_an_error_does_not_change_ours(tmp_path):
    steps = 'wait "login: "\ntype "error: fake\\n"\nwait "never" 1s'
    with pytest.raises(sysemu.ScriptError, match=r"^steps, line 3") as raised:
        sysemu.record(tmp_path / "run.rec", guest="tiny", steps=steps)
    assert raised.value.line == 3


def test_ctrl_c_closes_the_recording_and_is_raised(tmp_path):
    path, has_ended = tmp_path / "run.rec", threading.Event()

    def interrupt():
        while not has_ended.wait(0.01):
            if path.exists():
                return os.kill(os.getpid(), signal.SIGINT)

    # A shell starts a background job with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            sysemu.record(path, firmware="example:blink")
    finally:
        has_ended.set()
        signal.signal(signal.SIGINT, inherited)
    assert sysemu.open(path).info()["complete"]
