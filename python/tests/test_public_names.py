"""What docs/stability.md calls public. A release may add to these tables, and never take from them."""

import inspect

import pytest

import sysemu

SNAPSHOT = (
    "time pc seconds registers arguments process thread read_memory(place,length,physical) read_var(name,signed) "
    "address_of(name) read_retaddrs() backtrace() tags(place,length,physical) register_tags(name) where_tainted()"
)

ERRORS = "Error FileError GuestError OutputError QueryError RecordingError UsageError"

MEMBERS = {
    "Access": "write address physical data old",
    "Audit": "verdict findings report text assert_clean()",
    "EditHAMT": "add(key) addkeyvalue(key,value) remove(key) removeone(key) concat(later) find(key) find_multi(key)",
    **dict.fromkeys(ERRORS.split(), ""),
    "ScriptError": "line",
    "Event": f"{SNAPSHOT} target access after",
    "Execution": (
        "path start end replayed_instructions info() mote(mote) get_at(time) breakpoints(function,process,mote) "
        "syscalls(name,process,mote) watchpoints(place,rw,length,physical,process,mote) all_calls(process,mote) "
        "all_returns(process,mote) taint_writes(label,process,mote)"
    ),
    "Finding": "space mote address length labels form owner written_by born died born_ns died_ns counted",
    "Frame": "function file line module address",
    "Item": "time value",
    "Lazy": "force() is_forced()",
    "Owner": "kind process pid region symbol path",
    "Process": "pid name",
    "Snapshot": SNAPSHOT,
    "Trace": (
        "get_at(time) get_before(time) get_after(time) filter(predicate) map(function) slice(start,stop) "
        "merge(combine,other) trailing_merge(function,other) rev_trailing_merge(function,other) "
        "scan(function,initial) rev_scan(function,initial) tscan(operator) rev_tscan(operator)"
    ),
}

FUNCTIONS = {
    "audit": "audit(program,arguments,secret,steps,options)",
    "open": "open(path,taint,policy,declassify,mote)",
    "record": "record(path,steps,options)",
}


def described(name, member):
    """A function with the names of its parameters, which callers may use as keywords; or else the name alone."""
    if not inspect.isfunction(member):
        return name
    return f"{name}({','.join(word for word in inspect.signature(member).parameters if word != 'self')})"


def test_the_package_exports_these_names():
    assert set(sysemu.__all__) == {*MEMBERS, *FUNCTIONS, "__version__"}
    assert {name: described(name, getattr(sysemu, name)) for name in FUNCTIONS} == FUNCTIONS


@pytest.mark.parametrize("name", MEMBERS)
def test_each_class_has_these_members(name, login):
    kind = getattr(sysemu, name)
    # These two get some attributes only when they are made.
    sample = {"Execution": login, "Event": login.all_calls().get_after(0).value}.get(name, kind)
    inherited = {word for base in kind.__mro__ if base.__module__ == "builtins" for word in dir(base)}
    words = {word for word in {*dir(sample), *getattr(kind, "__annotations__", ())} - inherited if word[0] != "_"}
    assert {described(word, getattr(kind, word, None)) for word in words} == set(MEMBERS[name].split())
