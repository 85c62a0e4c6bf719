/* What `stats` reports. Only the loop's thread touches these. */
#pragma once

#include "base/common.h"

#define CK_COUNTERS(X) /* name, Prometheus type, meaning */                             \
    X(requests, counter, "Requests finished.")                                          \
    X(errors, counter, "Requests that failed.")                                         \
    X(compiles, counter, "Calls of a compiler.")                                        \
    X(disk_hits, counter, "Kernels read from the cache file.")                          \
    X(memory_hits, counter, "Kernels found in memory.")                                 \
    X(descriptions_parsed, counter, "Descriptions parsed by the loop's process.")       \
    X(launches, counter, "Kernel launches finished.")                                   \
    X(turns, counter, "Turns given on devices.")                                        \
    X(modules_loaded, counter, "Kernels loaded into a device worker.")                  \
    X(worker_restarts, counter, "Device and compile workers that died or were killed.") \
    X(timeouts, counter, "Turns and compiles that passed their deadline.")              \
    X(connections, gauge, "Open connections.")                                          \
    X(queued_jobs, gauge, "Jobs waiting for a device or running on one.")               \
    X(queued_compiles, gauge, "Compiles waiting or running.")                           \
    X(buffers, gauge, "Buffers that clients hold.")                                     \
    X(named_buffers, gauge, "Buffers with a shared name.")                              \
    X(buffer_bytes, gauge, "Device memory in use.")                                     \
    X(slab_bytes, gauge, "Device memory taken from devices.")                           \
    X(kernel_bytes, gauge, "Compiled kernels kept in memory.")

enum {
    CK_LATENCY_BUCKETS = 28
};

#define CK_AS_COUNTER_FIELD(name, type, doc) int64_t name;
typedef struct {
    CK_COUNTERS(CK_AS_COUNTER_FIELD)
    int64_t
        latency_buckets[CK_LATENCY_BUCKETS]; /* bucket n: under 2^n microseconds; the last takes the rest */
    double latency_seconds;
} ck_counter_values;

extern ck_counter_values ck_counters;

void ck_count_request(uint64_t elapsed_ns, bool has_failed);
