/* A device behind a table of HIP runtime calls: an AMD GPU, or a simulated one. */
#pragma once

#include "server/device/device.h"
#include "server/device/hip/runtime.h"

ck_device *ck_hip_device_open(const ck_hip_runtime *runtime, int ordinal, ck_error *error);
int ck_hip_device_list(const ck_hip_runtime *runtime, ck_device_info *devices, int capacity,
                       ck_error *why_none);
