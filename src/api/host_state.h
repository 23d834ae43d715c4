// Shields the library from its host, whose floating-point modes would change results and whose locale would
// change how numbers are read and printed. Both belong to the calling thread.
#pragma once

#include <fenv.h>
#include <locale.h>

typedef struct {
    femode_t modes;
    locale_t locale;
} HostState;

static inline HostState set_host_state_aside(void) {
    HostState host;
    fegetmode(&host.modes);
    fesetmode(FE_DFL_MODE);
    host.locale = uselocale(newlocale(LC_ALL_MASK, "C", NULL)); // A static object in glibc: this cannot fail.
    return host;
}

static inline void restore_host_state(HostState host) {
    freelocale(uselocale(host.locale));
    fesetmode(&host.modes);
}
