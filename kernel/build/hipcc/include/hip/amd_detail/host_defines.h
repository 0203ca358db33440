/* rocThrust includes the qualifiers by this name. */
#pragma once
#include <hip/detail/qualifiers.h>
