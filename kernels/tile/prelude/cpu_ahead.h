// Memory that a loop fetches into the caches while it computes, a little in each step; over cpu_move.h.

#ifndef MOST_RUNS_AHEAD
#define MOST_RUNS_AHEAD 1024
#define NO_END ((u64)-LINE_BYTES)

// Its first address and its end.
typedef u64 run_of_lines __attribute__((vector_size(16)));

typedef struct {
    i64 count, bytes;
    run_of_lines runs[MOST_RUNS_AHEAD + 1];
} lines_ahead;

// Adds those of a box in a tensor, whose strides come first in its axes.
static __attribute__((noinline, unused)) void
list_lines(lines_ahead *ahead, const void *corner, i64 element_bytes, int axis_count, const walked_axis *axes)
{
    i64 run = axes[0].count * axes[0].strides[0];
    int outer = 1;
    for (; outer < axis_count && axes[outer].strides[0] >= 0 &&
           (axes[outer].strides[0] <= run + LINE_BYTES / element_bytes || axes[outer].count == 1);
         outer++)
        run += (axes[outer].count - 1) * axes[outer].strides[0];
    run_of_lines *const runs = ahead->runs + ahead->count;
    const i64 room = MOST_RUNS_AHEAD - ahead->count;
    i64 count = lesser(room, 1);
    runs[0] = (run_of_lines){(u64)corner, (u64)corner + run * element_bytes};
    for (; outer < axis_count; outer++) {
        const i64 more = lesser(count * axes[outer].count, room),
                  gap = axes[outer].strides[0] * element_bytes;
        for (i64 at = count; at < more; at++)
            runs[at] = runs[at - count] + (u64)gap;
        count = more;
    }
    ahead->count += count;
    ahead->bytes += count * (run * element_bytes + LINE_BYTES);
}

typedef struct {
    u64 at, end, step;
    const run_of_lines *next;
} fetcher;

INLINE void start_next_run(fetcher *ahead)
{
    const run_of_lines run = *ahead->next++;
    ahead->at = run[0] & -LINE_BYTES;
    ahead->end = (run[1] + LINE_BYTES - 1) & -LINE_BYTES;
    ahead->step = run[1] == NO_END ? 0 : ahead->step;
}

// Spreads the lines over nearly so many fetches. A last run, which never ends, takes those that are left.
INLINE fetcher start_fetching(lines_ahead *lines, i64 fetches)
{
    lines->runs[lines->count] = (run_of_lines){(u64)lines, NO_END};
    fetcher ahead = {.step = lesser((u64)lines->bytes / (fetches - fetches / 8 + 1) + 1, LINE_BYTES),
                     .next = lines->runs};
    start_next_run(&ahead);
    return ahead;
}

INLINE bool has_lines_to_fetch(const fetcher *ahead)
{
    return ahead->step;
}

INLINE void fetch_on(fetcher *ahead, int fetches)
{
    UNROLLED for (int at = 0; at < fetches; at++)
    {
        __builtin_prefetch((const void *)ahead->at, 0, 2);
        ahead->at += ahead->step;
        if (!LIKELY(ahead->at < ahead->end))
            start_next_run(ahead);
    }
}

// For each vector of a loop that wants so many bytes for each element.
#define FETCHES(bytes) (((bytes)*LANES + LINE_BYTES - 1) / LINE_BYTES)
#endif
