/* Prints what EEPROM and flash held, and then keeps its key in both. */
#include "check.h"
#include "flash.h"
#include <avr/eeprom.h>
#include <string.h>

enum { PAGE = 3 };

#ifndef KEY
#define KEY "the full key"
#endif

char key[12] = KEY, fetched[sizeof key + 1];
char EEMEM greeting[4] = "new", spare_key[sizeof key];

static void fetch(void)
{
    flash_command(CONTINUOUS_READ, PAGE);
    shift(0), shift(0), shift(0), shift(0);
    for (uint8_t i = 0; i < sizeof key; i++)
        fetched[i] = shift(0);
    FLASH_DESELECT();
}

int main(void)
{
    char text[sizeof greeting];
    mote_start();
    flash_start();
    eeprom_read_block(text, greeting, sizeof text);
    fetch();
    print(text), print(", "), print(fetched[0] == -1 ? "erased" : fetched), print("\n");

    eeprom_write_block("old", greeting, sizeof greeting);
    eeprom_write_block(key, spare_key, sizeof key); /* to the EEPROM */
    flash_command(WRITE_THROUGH, PAGE);
    for (uint8_t i = 0; i < sizeof key; i++)
        shift(key[i]);
    for (const char *clean = "\xff and more"; *clean; clean++)
        shift(*clean);
    flash_wait();
    flash_command(COMPARE, PAGE);
    CHECK(!flash_wait());
    flash_command(COMPARE, PAGE + 1);
    CHECK(flash_wait());
    fetch();
    CHECK(memcmp(fetched, key, sizeof key) == 0);
    finish();
}
