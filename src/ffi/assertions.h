// The assertions of StableHLO's test files, as custom calls.
//
// Each takes the actual array and the expected one, and means what it does to StableHLO's interpreter, except
// that a NaN equals any NaN. The attributes `line` and `column` give the place that a failure names.
//   check.expect_eq          equal
//   check.expect_almost_eq   at most `tolerance` apart, by default 0.001
//   check.expect_close       `min_ulp_difference` to `max_ulp_difference` floats apart, by default 0 to 3
#pragma once

#include "ir/custom_call.h"

bool is_assertion_target(const char *target);
// Fails at the first element that breaks the assertion.
bool evaluate_assertion(const CustomCall *call, void *const *arrays, Error *error);
