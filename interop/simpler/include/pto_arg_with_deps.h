/* CoreTaskArgsWithDeps is in pto_types.h. */
#pragma once

#include "pto_orchestration_api.h"
