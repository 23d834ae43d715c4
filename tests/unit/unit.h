// cmocka, with the headers that it expects before it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail // The name of the library's own function.

#define TEST(name) static void name(__attribute__((unused)) void **fixture)
