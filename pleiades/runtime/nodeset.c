#include "nodeset.h"

pl_node pl_self;
pl_set pl_dead;

bool pl_bit(const uint8_t *bits, uint8_t index) { return bits[index / 8] >> index % 8 & 1; }

void pl_set_bit(uint8_t *bits, uint8_t index) { bits[index / 8] |= 1 << index % 8; }

static bool fits(pl_node node) { return (uint8_t)(node - 1) < 8 * PL_SET_BYTES; }

bool pl_has(const pl_set *set, pl_node node) { return fits(node) && pl_bit(set->bits, node - 1); }

void pl_add(pl_set *set, pl_node node)
{
    if (fits(node))
        pl_set_bit(set->bits, node - 1);
}

void pl_remove(pl_set *set, pl_node node)
{
    if (fits(node--))
        set->bits[node / 8] &= ~(1 << node % 8);
}

void pl_add_all(pl_set *set, const pl_set *more)
{
    for (uint8_t i = 0; i < PL_SET_BYTES; i++)
        set->bits[i] |= more->bits[i];
}

void pl_remove_all(pl_set *set, const pl_set *unwanted)
{
    for (uint8_t i = 0; i < PL_SET_BYTES; i++)
        set->bits[i] &= ~unwanted->bits[i];
}

pl_node pl_next(const pl_set *set, pl_node node)
{
    for (; node < 8 * PL_SET_BYTES; node = (node | 7) + 1)
        for (uint8_t rest = set->bits[node / 8] >> node % 8, found = node + 1; rest; rest >>= 1, found++)
            if (rest & 1)
                return found;
    return 0;
}

static bool exists(pl_node node) { return (uint8_t)(node - 1) < PL_MOTES; }

pl_nodeset pl_get_network_nodes(void)
{
    pl_nodeset set = {};
    EACH_MOTE(node)
        pl_add(&set.members, node);
    pl_remove_all(&set.members, &pl_dead);
    return set;
}

pl_nodeset pl_get_neighbors(pl_node node)
{
    pl_nodeset set = {};
    if (exists(node))
        set.members = MOTE(node)->neighbors;
    pl_remove_all(&set.members, &pl_dead);
    return set;
}

pl_nodeset pl_add_node(pl_node node, pl_nodeset *set)
{
    pl_add(&set->members, node);
    return *set;
}

pl_nodeset pl_remove_node(pl_node node, pl_nodeset *set)
{
    pl_remove(&set->members, node);
    return *set;
}

pl_nodeset pl_with(pl_node node, pl_nodeset set) { return pl_add_node(node, &set); }

pl_nodeset pl_without(pl_node node, pl_nodeset set) { return pl_remove_node(node, &set); }

pl_node pl_first(pl_nodeset set) { return pl_next(&set.members, 0); }

pl_node pl_get_next(pl_nodeset *set)
{
    pl_node next = pl_next(&set->members, set->cursor);
    set->cursor = next ? next : PL_MOTES;
    return next;
}

pl_node pl_get_first(pl_nodeset *set)
{
    set->cursor = 0;
    return pl_get_next(set);
}

int pl_member(pl_node node, pl_nodeset set) { return pl_has(&set.members, node); }

int pl_count_nodes(pl_nodeset set)
{
    int count = 0;
    for (pl_node node = 0; (node = pl_next(&set.members, node));)
        count++;
    return count;
}

int pl_node_id(pl_node node) { return exists(node) ? (int)MOTE(node)->id : -1; }

pl_node pl_node_with_id(unsigned id)
{
    EACH_MOTE(node)
        if (MOTE(node)->id == id)
            return node;
    return 0;
}

int pl_hop_count(pl_node from, pl_node to) { return exists(from) && exists(to) ? MOTE(from)->hops[to - 1] : -1; }

long pl_node_x(pl_node node) { return exists(node) ? MOTE(node)->x : 0; }

long pl_node_y(pl_node node) { return exists(node) ? MOTE(node)->y : 0; }
