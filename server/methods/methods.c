#include "server/methods/methods.h"

#include <string.h>

#define AS_ROW(id) &ck_method_##id
static const ck_method *const methods[] = {CK_METHODS(AS_ROW)};

const ck_method *ck_method_find(const char *name, ck_error *error)
{
    for (size_t at = 0; at < CK_LENGTH(methods); at++) {
        if (strcmp(methods[at]->name, name) == 0)
            return methods[at];
    }
    CK_AUTO(ck_text) names = {0};
    for (size_t at = 0; at < CK_LENGTH(methods); at++)
        ck_text_format(&names, "%s%s", at ? ", " : "", methods[at]->name);
    ck_error_set(error, CK_ERROR_NOT_FOUND, (ck_location){0},
                 "there is no method '%.64s'; the methods are: %s", name, names.data);
    return NULL;
}
