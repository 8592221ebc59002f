/* C and the additions to it, on a chain of three motes. It prints "ok" last if every assertion holds. */
#include "pleiades.h"
#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

typedef struct {
    int x, y;
} point;

struct shape {
    char name[6];
    point corners[2];
    union {
        long area;
        uint8_t bytes[4];
    };
    struct shape *next;
};

enum colour { RED, GREEN = 5, BLUE };

static_assert(sizeof(struct shape) == 20 && offsetof(struct shape, corners[1].y) == 12, "nothing is padded");

const char *const words[] = {"zero", "one", [3] = "three"};
struct shape square = {"sq", 0, 0, {2, 2}, .area = 0x01020304, &square};
int grid[2][3] = {{1, 2, 3}, 4, 5};
int large[300];

int nodelocal counter = 7;
node nodelocal parent;
struct shape nodelocal figure = {.corners[1].x = 9};
char nodelocal label[100];
nodeset nodelocal friends = empty_nodeset();
sensor light = LIGHT;
timer tick = 50;

long factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }

int descending(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }

point mirrored(point p) { return (point){.y = p.x, .x = p.y}; }

void shift(point *p, int by) { p->x += by, p->y -= by; }

int next_ticket(void)
{
    static int last = 100;
    return ++last;
}

int classify(int value)
{
    int score = 0;
    switch (value) {
    case RED:
        score++;
    case GREEN:
        score += 10;
        break;
    default:
        for (;;)
            if (++score > 3)
                goto done;
    case -1:
        return -1;
    }
done:
    return score;
}

void arithmetic(void)
{
    uint8_t byte = 250;
    int8_t small = -128;
    unsigned word = 65535;
    long long wide = 1;
    float half = 0.5;
    bool truth = 256;

    byte += 10, small--, word++, wide <<= 40;
    assert(byte == 4 && small == 127 && word == 0 && truth == 1 && wide / 1000000 == 1099511);
    assert(-7 / 2 == -3 && -7 % 2 == -1 && -8 >> 1 == -4 && -1 > 0u && -1L < 0u && - -byte == 4 && ~byte == -5);
    assert(sizeof(40000) == 4 && sizeof(0x9000) == 2 && sizeof 'a' == 2 && INT_MAX + byte < 0 && INT_MIN < 0);
    assert(byte - (small - 1) == -122 && (byte & 6) == 4 && (byte | 1) * 2 == 10 && (word ? 1 : byte ? 2 : 3) == 2);
    assert((int)(half * 7) == 3 && sqrt(half * 32) == 4 && pow(2, byte) > 15.99 && floor(-half) == -1);
    assert(factorial(10) == 3628800 && abs(-3) == 3 && atoi(" -12x") == -12 && toupper('q') == 'Q' && '\377' == -1);
    printf("[%5d|%-4u|%04x|%+ld|%#X|%c|%.2s|%hhu|%%|%.2f|%e|%g]\n", -42, 7u, 0xbeu, 100000L, 255, 'z', "abc", 300,
           half * 3, 1250.0, half);
}

void aggregates(void)
{
    int numbers[] = {3, 9, 1, 7}, *last = &numbers[LENGTH(numbers) - 1];
    char text[12];
    point p = mirrored((point){1, 2});

    qsort(numbers, LENGTH(numbers), sizeof *numbers, descending);
    assert(numbers[0] == 9 && *last == 1 && last - numbers == 3 && last[-1] == 3);
    assert(p.x == 2 && mirrored(p).y == 2 && grid[1][1] == 5 && grid[1][2] == 0 && LENGTH(words) == 4 && !words[2]);
    assert(square.next->corners[1].y == 2 && square.bytes[0] == 4 && !strcmp(square.name, "sq") && BLUE == 6);
    assert(snprintf(text, 6, "%s %d", words[3], 3) == 7 && strlen(text) == 5 && strchr(text, 'r') == text + 2);
    assert(classify(RED) == 11 && classify(GREEN) == 10 && classify(2) == 4 && classify(-1) == -1);
    puts(strcat(strcpy(text, "\x41\102"), "\"\\" "C"));
}

int bump(node n, int by) { return counter@n += by; }

void fill(int *to, node from) { *to = counter@from; }

node root_of(node n)
{
    while (parent@n != NULL)
        n = parent@n;
    return n;
}

void network(void)
{
    node nodes[3], none = NULL;
    nodeset all = get_network_nodes();
    int count = 0, copy;

    for (node n = get_first(all); n; n = get_next(all))
        nodes[count++] = n;
    node a = nodes[0], b = nodes[1], c = nodes[2], also_c = c;
    assert(count == 3 && node_id(c) == 2 && node_with_id(1) == b && !node_with_id(9) && hop_count(a, c) == 2);
    assert(count_nodes(get_neighbors(b)) == 2 && member(b, get_neighbors(c)) && node_x(c) == 20 && empty(friends@c));

    parent@c = b, parent@b = a;
    assert(bump(b, 1) + bump(c, bump(a, 3)) == 25 && counter@parent@c == 8 && counter@nodes[2] == 17);
    assert(root_of(c) == a && counter@root_of(b) == 10 && counter@(count ? c : a) == 17);
    assert(!(none && counter@none) && (count == 3 || bump(none, 1)) && (none ? counter@none : counter@b) == 8);

    counter@c = 1;
    counter@also_c++;
    fill(&copy, c);
    assert(copy == 2 && next_ticket() == 101);

    figure@c.corners[0] = (point){5, 6};
    shift(&figure@c.corners[0], 2);
    figure@b = figure@c;
    assert(figure@b.corners[0].x == 7 && figure.corners[0].y@b == 4 && figure@a.corners[1].x == 9);

    memset(label@c, '-', sizeof label - 1);
    label@c[98] = '!';
    strcpy(label@a, label@c);
    printf("%s\n", label@a);

    switch (counter@b) {
    case 7:
        assert(0);
    case 8:
        do
            if (--counter@b == 6)
                continue;
        while (counter@b > 5);
    }
again:
    if (++counter@a < 13)
        goto again;
    assert(counter@b == 5 && counter@a == 13 && next_ticket() == 102);

    unsigned long before = local_time(a);
    wait(tick), wait(tick);
    assert(local_time(a) - before >= 50 && light@c == 0 && abs(wait(light@nodes[2]) - 512) <= 1 && light@c > 500);
}

void concurrency(void)
{
    nodeset all = get_network_nodes();
    struct {
        long by_id[3];
        nodeset seen;
    } loose tally = {0};
    int sum = 0, *total = &sum, i;
    node n, m;

    cfor (n = get_first(all); n != NULL; n = get_next(all)) {
        for (i = 0; i <= node_id(n); i++)
            tally.by_id[node_id(n)] += 70000;
        add_node(n, tally.seen);
        cfor (m = get_first(get_neighbors(n)); m; m = get_next(get_neighbors(n))) {
            add_node(n, friends@m);
            *total += 1 + node_id(m);
        }
    }
    assert(n == NULL && sum == 8 && tally.by_id[2] == 210000 && tally.by_id[0] == 70000 && count_nodes(tally.seen) == 3);
    assert(count_nodes(friends@node_with_id(1)) == 2);

    cfor (i = 1, n = node_with_id(i); n != NULL; n = node_with_id(++i)) {
        if (node_id(n) == 1)
            continue;
        counter@n = -1;
        break;
    }
    assert(node_id(n) == 2 && counter@n == -1);
}

/* With so much to carry, this module stays on the first mote. */
void large_data(void)
{
    long sum = 0;
    for (int i = 0; i < LENGTH(large); i++)
        large[i] = i;
    counter@node_with_id(2) = large[299];
    for (int i = 0; i < LENGTH(large); i++)
        sum += large[i];
    assert(sum + counter@node_with_id(2) == 45149);
}

int main(void)
{
#if PART == 1
    arithmetic();
    aggregates();
    large_data();
#else
    network();
    concurrency();
#endif
    puts("ok");
    exit(0);
    puts("not reached");
}
