#include "runtime/code.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

// Part of the C compiler's run-time library, for processors that cannot convert f16.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern void __extendhfsf2(void), __truncsfhf2(void);
// NOLINTEND(bugprone-reserved-identifier)

char *code_map(const void *linked, int64_t bytes, Error *error) {
#define AS_ADDRESS(name) (uintptr_t)(name),
    const uintptr_t library[] = {FOR_EACH_LIBRARY_FUNCTION(AS_ADDRESS)};
    char *code = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED) {
        fail(error, "out of memory: cannot map the compiled code");
        return NULL;
    }
    memcpy(code, linked, (size_t)bytes);
    memcpy(code, library, sizeof library);
    __builtin___clear_cache(code, code + bytes);
    if (mprotect(code, (size_t)bytes, PROT_READ | PROT_EXEC) == 0)
        return code;
    fail(error, "cannot make the compiled code executable: %m");
    code_unmap(code, bytes);
    return NULL;
}

void code_unmap(char *code, int64_t bytes) {
    if (code)
        munmap(code, (size_t)bytes);
}
