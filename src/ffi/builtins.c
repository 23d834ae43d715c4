#include "ffi/builtins.h"

#include "ffi/assertions.h"
#include "ir/custom_call.h"

#include <stdatomic.h>
#include <string.h>

bool is_builtin_target(const char *target) {
    return is_assertion_target(target) || strcmp(target, NEXT_KEY_TARGET) == 0;
}

// Keys are counted through the process, so a program on one thread draws the same numbers each time it
// starts.
static bool give_next_key(const CustomCall *call, void *const *arrays, Error *error) {
    static _Atomic uint64_t keys_given;
    if (call->operand_count || call->result_count != 1 ||
        !shapes_equal(call->results[0].shape, shape_of(TYPE_U64, INTEGERS(2))))
        return fail(error, "%s takes nothing and gives u64[2]", call->target);
    uint64_t state[] = {++keys_given, 0};
    memcpy(arrays[0], state, sizeof state);
    return true;
}

bool call_builtin(const int64_t *record, void *const *arrays, Error *error) {
    Arena scratch = {0};
    if (!arena_open(&scratch, error))
        return false;
    CustomCall call = custom_call_of(&scratch, record);
    bool succeeded =
        (is_assertion_target(call.target) ? evaluate_assertion : give_next_key)(&call, arrays, error);
    arena_release(&scratch);
    return succeeded;
}
