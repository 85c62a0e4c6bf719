/* What the simulator's driver calls share. Every call has done its work when it returns. */
#pragma once

#include "base/text.h"
#include "server/simulator/core.h"
#include "server/simulator/simulator.h"

/* Unlike a GPU's primary context, each is new, so that a fault harms only the device that met it. */
struct CUctx_st {
    const ck_target *target;
    ck_sim_core *core;
    ck_text mapped;    /* pairs of a first address and an end */
    ck_text permitted; /* the same */
    bool has_permit;
    bool is_lost;
    ck_error fault;
};

extern _Thread_local CUcontext ck_sim_context;

/* Gives `result`, and keeps the reason for cuGetErrorString. */
CUresult ck_sim_refuse(CUresult result, const char *format, ...) CK_PRINTF(2, 3);

/* Success, or the fault that ended the context: as on a GPU, it fails every later call. */
CUresult ck_sim_status(void);

uint64_t ck_sim_memory_bytes(void);

/* driver_memory.c */
uint64_t ck_sim_mapped_bytes(CUdeviceptr address); /* from there to the end of its mapping */
__typeof__(cuMemCreate) ck_sim_memory_create;
__typeof__(cuMemRelease) ck_sim_memory_release;
__typeof__(cuMemExportToShareableHandle) ck_sim_memory_export;
__typeof__(cuMemImportFromShareableHandle) ck_sim_memory_import;
__typeof__(cuMemAddressReserve) ck_sim_address_reserve;
__typeof__(cuMemAddressFree) ck_sim_address_free;
__typeof__(cuMemMap) ck_sim_memory_map;
__typeof__(cuMemUnmap) ck_sim_memory_unmap;
__typeof__(cuMemSetAccess) ck_sim_memory_set_access;
__typeof__(cuMemcpyHtoDAsync) ck_sim_copy_in;
__typeof__(cuMemcpyDtoHAsync) ck_sim_copy_out;
__typeof__(cuMemcpyDtoDAsync) ck_sim_copy_within;
__typeof__(cuMemsetD8Async) ck_sim_fill;

/* driver_launch.c */
__typeof__(cuModuleLoadData) ck_sim_module_load;
__typeof__(cuModuleGetFunction) ck_sim_module_function;
__typeof__(cuModuleUnload) ck_sim_module_unload;
__typeof__(cuFuncSetAttribute) ck_sim_function_set;
__typeof__(cuTensorMapEncodeTiled) ck_sim_map_encode;
__typeof__(cuLaunchKernel) ck_sim_launch_kernel;
