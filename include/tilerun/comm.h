/* Several ranks, their windows, and transfers between them. docs/ranks.md is the manual. */
#ifndef TILERUN_COMM_H
#define TILERUN_COMM_H

#include <tilerun/dma.h>
#include <tilerun/put.h>
#include <tilerun/ranks.h>
#include <tilerun/window.h>

#include <tilerun/collectives.h>

#endif
