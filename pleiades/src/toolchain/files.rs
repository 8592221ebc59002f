//! The C files that are built into the compiler.

macro_rules! embed {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../", $folder, "/", $name)))),*]
    };
}

/// What a program can include.
pub const HEADERS: &[(&str, &str)] = embed! { "include":
    "assert.h" "ctype.h" "inttypes.h" "limits.h" "math.h" "pleiades.h" "stdbool.h" "stddef.h" "stdint.h" "stdio.h"
    "stdlib.h" "string.h"
};

pub const RUNTIME: &[(&str, &str)] = embed! { "runtime":
    "board.c" "board.h" "coordinator.c" "coordinator.h" "epoch.c" "epoch.h" "fork.c" "fork.h" "lineage.c" "lineage.h"
    "locks.c" "locks.h" "main.c" "migration.c" "migration.h" "nodecut.c" "nodecut.h" "nodelocal.c" "nodelocal.h"
    "nodeset.c" "nodeset.h" "output.c" "output.h" "program.h" "radio.c" "radio.h" "routing.c" "routing.h" "runtime.c"
    "thread.c" "thread.h" "transport.c" "transport.h" "watch.c" "watch.h"
};

/// What the runtime shares with the example firmware.
pub const DRIVERS: &[(&str, &str)] = embed! { "../images/firmware": "cc2420.h" };
