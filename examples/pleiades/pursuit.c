/* Pursuit and evasion. Motes sense an evader with their magnetometers. Among those that do, the one with the strongest
 * reading is the leader: it works out where the evader is, and tells the pursuer, who listens at the first mote. */
#include "pleiades.h"

#define ROUNDS 3
#define THRESHOLD 80

int failure_timeout = 1500;

timer round_timer = 4000;

/* A dead mote senses nothing. */
sensor default 0 field = MAG_X;

/* Of two equal readings, the mote with the lower ID wins. */
boolean is_leader(node n, nodeset near)
{
    int own = field@n;
    for (node m = get_first(near); m != NULL; m = get_next(near))
        if (field@m > own || (field@m == own && node_id(m) < node_id(n)))
            return FALSE;
    return TRUE;
}

/* The centroid of the readings around the leader. */
void report(int round, node leader, nodeset near)
{
    long weight = 0, x = 0, y = 0;
    add_node(leader, near);
    for (node m = get_first(near); m != NULL; m = get_next(near)) {
        int reading = field@m;
        if (reading >= THRESHOLD) {
            weight += reading;
            x += reading * node_x(m);
            y += reading * node_y(m);
        }
    }
    printf("round %d: leader %d, evader at (%ld, %ld)\n", round, node_id(leader), x / weight, y / weight);
}

int main(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        nodeset all = get_network_nodes();
        nodeset loose sensing = empty_nodeset();

        cfor (node n = get_first(all); n != NULL; n = get_next(all))
            if (wait(field@n) >= THRESHOLD)
                add_node(n, sensing);

        cfor (node n = get_first(sensing); n != NULL; n = get_next(sensing)) {
            nodeset near = get_neighbors(n);
            if (field@n >= THRESHOLD && is_leader(n, near))
                report(round, n, near);
        }

        if (round < ROUNDS)
            wait(round_timer);
    }
}
