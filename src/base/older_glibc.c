// Stands in for the one function of glibc 2.36 that Debian's LLVM calls, so that the library also loads on
// systems with an older one. It is hidden, like all else.
#include <stdint.h>
#include <sys/random.h>

uint32_t arc4random(void) {
    uint32_t bits = 0;
    return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : 0;
}
