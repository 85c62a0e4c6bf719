#include "clients/local/positions.h"

enum {
    STORAGE_ALIGNMENT = 16
};

static int64_t address_after(const void *address, int64_t bytes)
{
    return (int64_t)((uintptr_t)address + (uint64_t)bytes);
}

/* Gives each tensor the least number of those that it overlaps, directly or through others, from 1. */
static void number_storages(const ck_reach *reaches, void *const *addresses, int count,
                            ck_position *positions)
{
    for (int writer = 0; writer < count; writer++) {
        for (int other = 0; reaches[writer].is_written && reaches[writer].end > 0 && other < count; other++) {
            if (other == writer || reaches[other].end == 0 ||
                address_after(addresses[writer], reaches[writer].first) >=
                    address_after(addresses[other], reaches[other].end) ||
                address_after(addresses[other], reaches[other].first) >=
                    address_after(addresses[writer], reaches[writer].end))
                continue;
            uint64_t own = positions[writer].storage ? positions[writer].storage : (uint64_t)writer + 1;
            uint64_t theirs = positions[other].storage ? positions[other].storage : (uint64_t)other + 1;
            for (int at = 0; at < count; at++) {
                if (at == writer || at == other || positions[at].storage == own ||
                    positions[at].storage == theirs)
                    positions[at].storage = own < theirs ? own : theirs;
            }
        }
    }
}

void ck_find_positions(const ck_reach *reaches, void *const *addresses, int count, ck_position *positions)
{
    for (int at = 0; at < count; at++)
        positions[at] = (ck_position){0};
    number_storages(reaches, addresses, count, positions);
    for (int at = 0; at < count; at++) {
        int64_t start = address_after(addresses[at], reaches[at].first);
        for (int other = 0; positions[at].storage && other < count; other++) {
            if (positions[other].storage == positions[at].storage)
                start = ck_min(start, address_after(addresses[other], reaches[other].first));
        }
        if (reaches[at].end > 0)
            positions[at].offset_bytes = address_after(addresses[at], -(start & -STORAGE_ALIGNMENT));
    }
}
