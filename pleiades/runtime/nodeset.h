/* Sets of motes, and what this mote knows of the others. */
#pragma once
#include "program.h"
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define EACH_MOTE(node) for (pl_node node = 1; node <= PL_MOTES; node++)
#define MOTE(node) (&pl_motes[(node) - 1])

extern pl_node pl_self;
/* The motes that were declared dead, here or by a thread that came by. They stay so. */
extern pl_set pl_dead;

bool pl_bit(const uint8_t *bits, uint8_t index);
void pl_set_bit(uint8_t *bits, uint8_t index);

bool pl_has(const pl_set *set, pl_node node);
void pl_add(pl_set *set, pl_node node);
void pl_remove(pl_set *set, pl_node node);
void pl_add_all(pl_set *set, const pl_set *more);
void pl_remove_all(pl_set *set, const pl_set *unwanted);
/* The first member after `node`, or 0. */
pl_node pl_next(const pl_set *set, pl_node node);
#define IS_EMPTY(set) (!pl_next(set, 0))
