/* The forms that a tensor takes in a message. Reading has two steps, since nested lists learn their type only
 * from the kernel's signature:
 *
 *     ck_tensor_parse     the form and the view; cheap but for nested lists
 *     ck_tensor_decode    the storage, for the forms that carry it
 *
 * Pointers in errors start with the `pointer` given. */
#pragma once

#include <stdatomic.h>

#include "protocol/json.h"
#include "protocol/view.h"

typedef enum {
    CK_FORM_LISTS, /* nested lists, or one plain value */
    CK_FORM_DATA,
    CK_FORM_BASE64,
    CK_FORM_BYTES, /* a range of the raw bytes after the line */
    CK_FORM_FD,    /* a memfd that came with the message */
    CK_FORM_BUFFER,
    CK_FORM_SHAPE, /* no contents: enough for `compile` and `bench` */
} ck_tensor_form;

typedef struct {
    const void *data;
    size_t bytes;
} ck_bytes;

/* Points into the JSON, and to the `pointer` given. */
typedef struct {
    ck_tensor_form form;
    const cJSON *contents; /* the lists, or the value of "data", "base64", "bytes", "fd" or "buffer" */
    const char *pointer;
    /* Without `has_dtype`, lists are BOOL if they hold booleans and else F32; set view.dtype before decoding.
     * A buffer may lack both dtype and shape: ck_tensor_complete fills them in. */
    ck_view view;
    bool has_dtype;
    bool has_shape;
    bool has_strides;
    bool has_offset;
} ck_wire_tensor;

bool ck_tensor_parse(const cJSON *json, const char *pointer, ck_wire_tensor *tensor, ck_error *error);

/* Takes what a buffer tensor left out from the view that its buffer was made with. */
bool ck_tensor_complete(ck_wire_tensor *tensor, const ck_view *made_with, ck_error *error);

/* Checks that the view lies within a storage of that size. */
bool ck_tensor_check_storage(const ck_wire_tensor *tensor, int64_t storage_bytes, ck_error *error);

/* For lists, data, base64 and bytes. The storage is in the arena or in the payload, and holds the view. */
bool ck_tensor_decode(ck_arena *arena, const ck_wire_tensor *tensor, ck_bytes payload, ck_bytes *storage,
                      ck_error *error);

/* For each dimension, the least power of two that is not below it, as an exponent. Tunings go by these. */
void ck_view_size_powers(const ck_view *view, uint8_t powers[CK_MAX_RANK]);

/* Appends `"dtype":"f32","shape":[2,3]`, then the strides and offset unless they are the default ones. */
void ck_view_write_json(ck_text *text, const ck_view *view);

/* Append a whole tensor object, given its elements in row-major order: as CK_FORM_DATA or CK_FORM_BASE64, or
 * as a range of the payload, which the caller sends. */
void ck_tensor_write(ck_text *text, const ck_view *view, const void *dense, ck_tensor_form form);
void ck_tensor_write_range(ck_text *text, const ck_view *view, int64_t payload_start);

/* As ck_tensor_write, but it cuts a list of elements short once another thread has set the flag. */
void ck_tensor_write_until(ck_text *text, const ck_view *view, const void *dense, ck_tensor_form form,
                           const atomic_bool *is_unwanted);

/* Appends a JSON string. */
void ck_base64_write_json(ck_text *text, const void *data, size_t bytes);

/* Decodes standard base64, which may be wrapped in lines, into the arena. */
bool ck_base64_read(ck_arena *arena, const char *base64, ck_bytes *decoded);
