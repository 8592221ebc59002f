/* Keeps its key in the EEPROM, and reads it back. */
#include "check.h"
#include <avr/eeprom.h>

char key[8] = "abcdabcd", fetched[sizeof key];
char EEMEM spare_key[sizeof key];

int main(void)
{
    mote_start();
    eeprom_write_block(key, spare_key, sizeof key);
    eeprom_read_block(fetched, spare_key, sizeof key);
    finish();
}
