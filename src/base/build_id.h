// What tells this build of fusee from every other, for the keys of caches that hold its code.
#pragma once

typedef struct {
    char text[17]; // Hexadecimal digits and a terminator.
} BuildId;

// The start of the linker's hash of the whole library, LLVM included. Stripping the library keeps it.
BuildId build_id(void);
