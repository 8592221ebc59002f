/* The runtime is built as one unit, which is quicker and lets avr-gcc inline across its files. */
#include "board.c"
#include "coordinator.c"
#include "epoch.c"
#include "fork.c"
#include "lineage.c"
#include "locks.c"
#include "main.c"
#include "migration.c"
#include "nodecut.c"
#include "nodelocal.c"
#include "nodeset.c"
#include "output.c"
#include "radio.c"
#include "routing.c"
#include "thread.c"
#include "transport.c"
#include "watch.c"

/* By this `sysemu` knows its own output, which it may replace. */
__asm__(".pushsection .sysemu.pleiades, \"\", @progbits\n.byte 1\n.popsection");
