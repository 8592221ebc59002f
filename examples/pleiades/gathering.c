/* Gathers knowledge of the network. Each mote in turn lists its neighbours, and adds what they know to what it knows.
 * The sets are node-local, so the thread does best to go where they are. */
#include "pleiades.h"

nodeset nodelocal neighbors;
nodeset nodelocal known;

int main(void)
{
    nodeset all = get_network_nodes();
    node best = NULL;
    int most = 0;

    for (node n = get_first(all); n != NULL; n = get_next(all)) {
        neighbors@n = get_neighbors(n);
        for (node m = get_first(neighbors@n); m != NULL; m = get_next(neighbors@n)) {
            nodeset theirs = known@m;
            add_node(m, known@n);
            for (node k = get_first(theirs); k != NULL; k = get_next(theirs))
                add_node(k, known@n);
        }
        if (count_nodes(known@n) >= most) {
            most = count_nodes(known@n);
            best = n;
        }
    }
    printf("mote %d knows of %d motes\n", node_id(best), most);
}
