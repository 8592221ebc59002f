/* Gathers what the motes know of the network: each learns who is within two hops, from its neighbours' own lists. */
#include "pleiades.h"

nodeset nodelocal neighbors;
nodeset nodelocal nearby;

int main(void)
{
    nodeset all = get_network_nodes();
    int pairs = 0;

    for (node n = get_first(all); n != NULL; n = get_next(all))
        neighbors@n = get_neighbors(n);

    for (node n = get_first(all); n != NULL; n = get_next(all)) {
        for (node m = get_first(neighbors@n); m != NULL; m = get_next(neighbors@n)) {
            nodeset theirs = neighbors@m;
            add_node(m, nearby@n);
            for (node k = get_first(theirs); k != NULL; k = get_next(theirs))
                if (k != n)
                    add_node(k, nearby@n);
        }
        pairs += count_nodes(nearby@n);
    }
    printf("%d pairs of motes are within two hops\n", pairs / 2);
}
