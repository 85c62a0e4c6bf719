/* A value *slides* when it reads a position x and a tap s only through one sum of them with constant steps.
 * Its elements with equal sums are equal, so a new whole axis u, the *halo*, can take the place of both. It
 * spans every value of that sum in the tile:
 *
 *     image[2 * x + s]    is    shuffle(image[2 * first(x) + u], 2 * place(x) + s, over=u)
 *
 * These need ranges. */
#pragma once

#include "codegen/ir/build.h"

/* u = position_step * place(position) + tap_step * place(tap) + offset */
typedef struct {
    int position;
    int tap;
    int64_t position_step; /* positive, and with no factor in common with the next; 0 until it is known */
    int64_t tap_step;
    int64_t offset;
    int halo; /* the axis u */
} ck_window;

/* Replaces the data by one over a halo, if it slides with this tap and one of the candidates. The halo may
 * have so many percent of the places that the two axes have together. */
bool ck_put_over_halo(ck_builder *builder, int tap, ck_axes candidates, int largest_percent, ck_window *slide,
                      ck_node **data);

/* The way back, for the data or for anything that has been made of it. */
ck_node *ck_read_from_halo(ck_builder *builder, const ck_window *slide, ck_node *value);
