/* cp.async. Only the unit that started a copy can wait for it, and to the others it is then that unit's
 * store. Until then its stamp lies in the far future, so that no clock has passed it. */
#include <string.h>

#include "server/simulator/primitives.h"
#include "server/simulator/races.h"

enum {
    COPY_BYTES = 16
};

typedef struct {
    const void *from;
    uint32_t to;
    uint32_t bytes;
    int batch;
    int line;
} copy;

void ck_sim_copy_async(int line, unsigned to, const void *from, unsigned bytes)
{
    ck_sim_core *core = ck_sim_enter("copy_async", line);
    if (bytes > COPY_BYTES || (uintptr_t)from % COPY_BYTES)
        ck_sim_fault(core, "misaligned: a copy takes up to 16 bytes from a multiple of 16, not %u from %p",
                     bytes, from);
    if (bytes)
        ck_sim_check_global_range(core, "load", (uintptr_t)from, bytes);
    ck_sim_check_shared_range(core, to, COPY_BYTES, COPY_BYTES);

    ck_sim_access access = ck_sim_access_make(core, CK_SIM_COPY, ck_sim_plane_number(core));
    access.stamp.time = UINT64_MAX;
    ck_sim_note_write(core, &access, to, COPY_BYTES);
    copy started = {from, to, bytes, core->unit->batches, line};
    ck_text_append(&core->unit->copies, &started, sizeof started);
}

void ck_sim_copies_commit(int line)
{
    ck_sim_enter("copies_commit", line)->unit->batches++;
}

void ck_sim_copies_wait(int line, int pending)
{
    ck_sim_core *core = ck_sim_enter("copies_wait", line);
    ck_text *list = &core->unit->copies;
    const copy *copies = (const copy *)list->data;
    size_t count = list->length / sizeof *copies;
    size_t done = 0;
    for (; done < count && copies[done].batch < core->unit->batches - pending; done++) {
        memset(&core->shared[copies[done].to], 0, COPY_BYTES);
        if (copies[done].bytes)
            memcpy(&core->shared[copies[done].to], copies[done].from, copies[done].bytes);
        ck_sim_note_arrival(core, copies[done].to);
    }
    list->length -= done * sizeof *copies;
    if (done)
        memmove(list->data, copies + done, list->length);
}

void ck_sim_copies_end(ck_sim_core *core)
{
    core->unit->batches = 0;
    if (core->unit->copies.length)
        ck_sim_fault(ck_sim_enter("copy_async", ((const copy *)core->unit->copies.data)->line),
                     "the unit ended with this copy in flight");
}
