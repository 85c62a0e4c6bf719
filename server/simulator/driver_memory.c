/* Device memory is a memfd, its handle a descriptor, and its addresses the host's own. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/simulator/context.h"

typedef uint64_t range[2];

static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static CUresult refuse_for_errno(const char *action)
{
    bool is_limit =
        errno == ENOMEM || errno == ENOSPC || errno == EMFILE || errno == ENFILE || errno == EFBIG;
    return ck_sim_refuse(is_limit ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_OPERATING_SYSTEM, "cannot %s: %s",
                         action, strerror(errno));
}

uint64_t ck_sim_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* CUBEK_SIMULATOR_FREE_BYTES plays a card that other programs have nearly filled. */
static uint64_t free_bytes(void)
{
    const char *setting = getenv("CUBEK_SIMULATOR_FREE_BYTES");
    if (!setting)
        return ck_sim_memory_bytes();
    uint64_t left = strtoull(setting, NULL, 0);
    const range *mapped = (const range *)ck_sim_context->mapped.data;
    for (size_t at = 0; at < ck_sim_context->mapped.length / sizeof(range); at++)
        left -= (uint64_t)ck_min((int64_t)left, (int64_t)(mapped[at][1] - mapped[at][0]));
    return left;
}

CUresult ck_sim_memory_create(CUmemGenericAllocationHandle *handle, size_t bytes,
                              const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (ck_sim_context->is_lost)
        return ck_sim_status();
    if (bytes == 0 || bytes % CK_SIM_GRAIN_BYTES || flags ||
        properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "memory comes pinned, exportable and in whole grains");
    if (bytes > free_bytes())
        return ck_sim_refuse(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes are more than the device has", bytes);
    int descriptor = memfd_create("cubek-simulated", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return refuse_for_errno("make device memory");
    if (ftruncate(descriptor, (off_t)bytes) != 0 || fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
        CUresult result = refuse_for_errno("size device memory");
        close(descriptor);
        return result;
    }
    *handle = (CUmemGenericAllocationHandle)descriptor;
    return CUDA_SUCCESS;
}

CUresult ck_sim_memory_release(CUmemGenericAllocationHandle handle)
{
    close((int)handle);
    return CUDA_SUCCESS;
}

CUresult ck_sim_memory_export(void *descriptor, CUmemGenericAllocationHandle handle,
                              CUmemAllocationHandleType type, unsigned long long flags)
{
    (void)type;
    (void)flags;
    *(int *)descriptor = fcntl((int)handle, F_DUPFD_CLOEXEC, 0);
    return *(int *)descriptor < 0 ? refuse_for_errno("export device memory") : CUDA_SUCCESS;
}

CUresult ck_sim_memory_import(CUmemGenericAllocationHandle *handle, void *descriptor,
                              CUmemAllocationHandleType type)
{
    (void)type;
    if (getenv("CUBEK_SIMULATOR_REFUSE_IMPORT"))
        return ck_sim_refuse(CUDA_ERROR_OPERATING_SYSTEM, "the simulator was told to refuse imports");
    int copy = fcntl((int)(intptr_t)descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return refuse_for_errno("import device memory");
    *handle = (CUmemGenericAllocationHandle)copy;
    return CUDA_SUCCESS;
}

CUresult ck_sim_address_reserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr wanted,
                                unsigned long long flags)
{
    (void)alignment;
    (void)wanted;
    (void)flags;
    void *reserved = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED)
        return refuse_for_errno("reserve addresses");
    *address = (uintptr_t)reserved;
    return CUDA_SUCCESS;
}

CUresult ck_sim_address_free(CUdeviceptr address, size_t bytes)
{
    munmap(pointer(address), bytes);
    return CUDA_SUCCESS;
}

CUresult ck_sim_memory_map(CUdeviceptr address, size_t bytes, size_t offset,
                           CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    struct stat status;
    if (offset || flags || fstat((int)handle, &status) != 0 || (uint64_t)status.st_size != bytes)
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "a mapping must cover exactly its memory");
    if (mmap(pointer(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, (int)handle, 0) == MAP_FAILED)
        return refuse_for_errno("map device memory");
    return CUDA_SUCCESS;
}

CUresult ck_sim_memory_set_access(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                                  size_t count)
{
    if (count != 1 || access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "one device must read and write the memory");
    if (mprotect(pointer(address), bytes, PROT_READ | PROT_WRITE) != 0)
        return refuse_for_errno("open device memory");
    ck_text_append(&ck_sim_context->mapped, (range){address, address + bytes}, sizeof(range));
    return CUDA_SUCCESS;
}

/* The mapping that holds all of these bytes, or NULL. */
static uint64_t *find_mapping(CUdeviceptr address, size_t bytes)
{
    range *mapped = (range *)ck_sim_context->mapped.data;
    for (size_t at = 0; at < ck_sim_context->mapped.length / sizeof(range); at++) {
        if (address >= mapped[at][0] && address < mapped[at][1] && bytes <= mapped[at][1] - address)
            return mapped[at];
    }
    return NULL;
}

CUresult ck_sim_memory_unmap(CUdeviceptr address, size_t bytes)
{
    ck_text *mapped = &ck_sim_context->mapped;
    uint64_t *found = find_mapping(address, bytes);
    if (found) {
        mapped->length -= sizeof(range);
        memmove(found, mapped->data + mapped->length, sizeof(range));
    }
    mprotect(pointer(address), bytes, PROT_NONE);
    return CUDA_SUCCESS;
}

CUresult ck_sim_memory_allocate(CUdeviceptr *address, size_t bytes)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = ck_sim_memory_create(&handle, bytes, &properties, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = ck_sim_address_reserve(address, bytes, 0, 0, 0);
    if (result == CUDA_SUCCESS)
        result = ck_sim_memory_map(*address, bytes, 0, handle, 0);
    if (result == CUDA_SUCCESS)
        result = ck_sim_memory_set_access(*address, bytes,
                                          &(CUmemAccessDesc){.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
    ck_sim_memory_release(handle);
    return result;
}

CUresult ck_sim_memory_free(CUdeviceptr address)
{
    const uint64_t *found = find_mapping(address, 0);
    if (!found || found[0] != address)
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "no memory starts at %#llx", address);
    size_t bytes = found[1] - address;
    ck_sim_memory_unmap(address, bytes);
    return ck_sim_address_free(address, bytes);
}

/* A launch in a client's process is on that client's memory, which is in no slab. */
static bool is_permitted(CUdeviceptr address, size_t bytes)
{
    const range *permitted = (const range *)ck_sim_context->permitted.data;
    for (size_t at = 0; at < ck_sim_context->permitted.length / sizeof(range); at++) {
        if (permitted[at][0] <= address && address + bytes <= permitted[at][1])
            return true;
    }
    return false;
}

static CUresult check_transfer(CUdeviceptr address, size_t bytes)
{
    if (ck_sim_context->is_lost || find_mapping(address, bytes) || is_permitted(address, bytes))
        return ck_sim_status();
    return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "the %zu bytes at %#llx are not in one slab", bytes,
                         address);
}

CUresult ck_sim_copy_in(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    (void)stream;
    CUresult result = check_transfer(to, bytes);
    if (result == CUDA_SUCCESS)
        memmove(pointer(to), from, bytes);
    return result;
}

CUresult ck_sim_copy_out(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    (void)stream;
    CUresult result = check_transfer(from, bytes);
    if (result == CUDA_SUCCESS)
        memcpy(to, pointer(from), bytes);
    return result;
}

CUresult ck_sim_copy_within(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    if (to < from + bytes && from < to + bytes)
        return ck_sim_refuse(CUDA_ERROR_INVALID_VALUE, "the two ends of a copy overlap");
    CUresult result = check_transfer(from, bytes);
    return result == CUDA_SUCCESS ? ck_sim_copy_in(to, pointer(from), bytes, stream) : result;
}

CUresult ck_sim_fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    (void)stream;
    CUresult result = check_transfer(to, bytes);
    if (result == CUDA_SUCCESS)
        memset(pointer(to), value, bytes);
    return result;
}
