#include "epoch.h"
#include <avr/eeprom.h>

#define LAST_EPOCH ((uint8_t *)E2END - 1)

uint8_t pl_epoch;

bool pl_takes_part(uint8_t epoch)
{
    if (!pl_epoch && epoch != eeprom_read_byte(LAST_EPOCH)) {
        pl_epoch = epoch;
        eeprom_write_byte(LAST_EPOCH, epoch);
        eeprom_busy_wait();
    }
    return epoch == pl_epoch;
}

void pl_start_epoch(void) { pl_epoch = pl_boots % EPOCHS + 1; }

void pl_end_epoch(void)
{
    eeprom_update_byte(LAST_EPOCH, 0xff);
    eeprom_busy_wait();
}
