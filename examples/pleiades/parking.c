/* Street parking. Each mote watches one spot, and each car gets the free spot nearest to where it wants to be. */
#include "pleiades.h"

#define CARS 10
#define DESTINATION 5

/* Nobody is sent to a spot whose mote is dead. */
boolean nodelocal default FALSE is_free = TRUE;

/* Searches in rings of motes, each one hop farther out. Returns NULL if the street is full. */
node reserve(node destination)
{
    node spot = NULL;
    nodeset ring = add_node(destination, empty_nodeset());
    nodeset searched = ring;

    while (spot == NULL && !empty(ring)) {
        /* Iterations only add to it, so they need not take turns. */
        nodeset loose beyond = empty_nodeset();

        cfor (node n = get_first(ring); n != NULL; n = get_next(ring)) {
            if (is_free@n) {
                if (spot == NULL) {
                    spot = n;
                    is_free@n = FALSE;
                }
            }
            nodeset near = get_neighbors(n);
            for (node m = get_first(near); m != NULL; m = get_next(near))
                if (!member(m, searched))
                    add_node(m, beyond);
        }

        ring = beyond;
        for (node m = get_first(ring); m != NULL; m = get_next(ring))
            add_node(m, searched);
    }
    return spot;
}

int main(void)
{
    node here = get_first(get_network_nodes());

    for (int car = 1; car <= CARS; car++) {
        unsigned long start = local_time(here);
        node spot = reserve(node_with_id(DESTINATION));
        if (spot == NULL)
            printf("car %d: the street is full\n", car);
        else
            printf("car %d: spot %d, in %lu ms\n", car, node_id(spot), local_time(here) - start);
    }
}
