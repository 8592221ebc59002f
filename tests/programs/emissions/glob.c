/* Matches each line of its input against patterns, with backtracking, and sorts the lines that match none. */
#include "input.h"

static const char *const patterns[] = {"*a*e*", "?#*", "*(*)", "l??*"};
volatile uint16_t matched[4], sum;

static uint8_t matches(const char *pattern, const char *text)
{
    for (;; pattern++, text++) {
        if (*pattern == '*')
            return matches(pattern + 1, text) || (*text && matches(pattern, text + 1));
        if (!*pattern || !*text)
            return *pattern == *text;
        if (*pattern == '#' ? *text < '0' || *text > '9' : *pattern != '?' && *pattern != *text)
            return 0;
    }
}

int main(void)
{
    for (;;) {
        char line[13];
        uint8_t length = 0, any = 0;
        for (uint8_t c; length < sizeof line - 1 && (c = next()) != '\n';)
            line[length++] = c;
        line[length] = 0;
        for (uint8_t i = 0; i < 4; i++)
            if (matches(patterns[i], line))
                matched[i]++, any = 1;
        for (uint8_t i = 1; i < length && !any; i++) {
            char c = line[i];
            uint8_t j = i;
            for (; j && line[j - 1] > c; j--)
                line[j] = line[j - 1];
            line[j] = c, sum += j;
        }
    }
}
