/* Another name for the same types. */
#pragma once

#include <pto/comm/comm_types.hpp>
