/* Orchestrations that PyPTO generates include this, and use nothing of it beyond the API. */
#pragma once

#include "pto_orchestration_api.h"
