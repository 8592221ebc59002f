"""Snapshots and traces of real recordings."""

import subprocess
import sys

import pytest

import sysemu

PASSWORD = b"correct horse"


def test_a_trace_replays_only_the_tail_and_only_once(programs):
    calls = programs.all_calls()
    targets = calls.filter(lambda call: call.target != 0).map(lambda call: call.target)
    assert programs.replayed_instructions == 0

    last = targets.get_before(programs.end)
    replayed = programs.replayed_instructions
    assert 0 < replayed < programs.end / 3

    assert targets.get_before(programs.end).value == last.value
    assert programs.all_calls().get_before(programs.end).time == last.time
    assert programs.replayed_instructions == replayed


def test_searching_backwards_finds_what_searching_forwards_does(programs_file):
    def calls():
        execution = sysemu.open(programs_file)
        return execution.all_calls().slice(execution.end - 300_000, execution.end)

    forwards = [(item.time, item.value.target) for item in calls()]
    assert len(forwards) > 5_000
    assert [(item.time, item.value.target) for item in reversed(calls())] == forwards[::-1]


def test_an_event_is_the_moment_before_its_instruction(login):
    for item in list(login.all_calls())[:: len(login.all_calls()) // 10]:
        call, before = item.value, login.get_at(item.time)
        assert (before.pc, call.after.pc) == (call.pc, call.target)
        assert call.after.registers["rsp"] == before.registers["rsp"] - 8


def test_a_password_can_be_followed_into_its_copy(login):
    (check,) = login.breakpoints("check_password")
    assert check.value.backtrace()[0]["function"] == "check_password"
    assert PASSWORD not in check.value.read_var("password_copy")

    writes = login.watchpoints("password_copy").slice(check.time, login.end)
    assert b"".join(item.value.access.data for item in writes).startswith(PASSWORD)
    assert login.taint_writes("password").get_at(writes.get_after(0).time)
    assert login.taint_writes().get_after(0).time > login.get_at("asked").time

    end = login.get_at("end")
    assert end.tags("password_copy", len(PASSWORD)) == [{"password"}] * len(PASSWORD)
    assert end.register_tags("rsp") == [set()] * 8
    copy = end.where_tainted()[0]
    assert (copy["form"], copy["owner"]["symbol"]) == ("verbatim", "password_copy")
    assert end.read_memory(copy["address"], len(PASSWORD), physical=True) == PASSWORD
    assert (end.process, end.thread, end.time) == (None, None, login.end)
    assert end.seconds == login.info()["seconds"]


def test_another_policy_gives_other_tags(login_file):
    assert sysemu.open(login_file, policy="none").get_at("end").tags("password_copy", 4) == [set()] * 4


def test_traces_narrow_to_a_process(programs):
    def after_boot(trace):
        return [item.value for item in trace.slice(programs.start, programs.end)]

    greetings = after_boot(programs.breakpoints("greet"))
    assert [call.arguments[0] for call in greetings] == [4, 8, 12, 16, 32]
    smash = greetings[0].process
    assert smash.name == "smash"
    assert len(after_boot(programs.breakpoints("greet", process=smash.pid))) == 5

    (leave,) = after_boot(programs.syscalls("exit_group", process="bank"))
    assert (leave.registers["rax"], leave.read_var("balance")) == (231, 59)
    assert programs.breakpoints("do_group_exit", process="bank").get_after(leave.time)
    assert len({call.thread for call in after_boot(programs.breakpoints("deposit", process="bank"))}) == 2


def test_a_number_is_an_address_as_the_running_code_sees_it(programs):
    fill = programs.breakpoints("fill", process="smash").get_before(programs.end).value
    assert int.from_bytes(fill.read_memory(fill.registers["rsp"], 8), "little") == fill.read_retaddrs()[0]
    assert fill.read_memory(fill.address_of("linux_banner"), 13) == b"Linux version"
    write = programs.watchpoints(fill.arguments[0], "w").get_after(fill.time).value
    assert (write.access.address, write.access.data) == (fill.arguments[0], b"A")
    assert write.after.read_memory(write.access.physical, 1, physical=True) == b"A"
    assert programs.watchpoints(write.access.physical, physical=True).get_after(fill.time).time == write.time


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda run: run.get_at("asket"), "did you mean `asked`"),
        (lambda run: run.get_at(run.end + 1), "past the end"),
        (lambda run: run.breakpoints("absent"), 'nothing in this recording is called "absent"'),
        (lambda run: run.watchpoints("keymap", "x"), "no kind of access"),
        (lambda run: run.watchpoints("keymap", "calls"), "no kind of access"),
        (lambda run: run.get_at("end").register_tags("r99"), "no register is called"),
        (lambda run: run.all_calls(process=1), "not a Linux"),
        (lambda run: run.taint_writes("pasword"), "no taint label"),
        (lambda run: run.get_at("end").read_memory(1 << 40, physical=True), "not an address in RAM"),
        (lambda run: run.get_at("end").read_memory(1 << 40), "not mapped"),
        (lambda run: sysemu.open(run.path, taint="serial").get_at("end").where_tainted(), "no tainted byte"),
        (lambda run: sysemu.open(__file__), "is not a sysemu recording"),
        (lambda run: sysemu.record(run.path, guest="tiny", for_="1s"), "exists"),
    ],
)
def test_a_mistake_is_named(login, mistake, message):
    with pytest.raises(sysemu.Error, match=message):
        mistake(login)


def test_a_name_that_no_program_ever_has_is_an_error_and_not_an_empty_trace(programs):
    with pytest.raises(sysemu.Error, match="nothing in this recording is called"):
        len(programs.breakpoints("depposit"))


def test_a_slice_is_empty_only_for_a_name_that_some_program_has(programs):
    run = sysemu.open(programs.path)
    with pytest.raises(sysemu.Error, match="nothing in this recording is called"):
        len(run.breakpoints("depposit").slice(run.start, run.end))
    assert len(run.breakpoints("deposit").slice(run.start, run.start + 1000)) == 0


def test_lists_are_taken_as_open_takes_them_in_any_working_folder(tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit('this is not the standard library')")
    monkeypatch.chdir(tmp_path)
    lists = {"taint": ["keyboard", "serial"], "policy": ["pointer", "zero-output"]}
    run = sysemu.record("run.rec", guest="tiny", for_="1ms", **lists)
    assert (run.info()["taint"], run.info()["policy"]) == ("keyboard,serial", "pointer,zero-output")


def test_the_package_is_also_the_command():
    done = subprocess.run([sys.executable, "-m", "sysemu", "--version"], capture_output=True, text=True, check=True)
    assert sysemu.__version__ in done.stdout
