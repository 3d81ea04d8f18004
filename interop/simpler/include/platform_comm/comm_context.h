/* Where each rank's window starts. A kernel reaches a peer by adding an offset to its base. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr uint32_t COMM_MAX_RANK_NUM = 64;

struct CommContext {
    uint64_t workSpace,
        workSpaceSize; /* the DMA engine needs none, so this is the context itself */
    uint32_t rankId, rankNum;
    uint64_t winSize;
    uint64_t windowsIn[COMM_MAX_RANK_NUM], windowsOut[COMM_MAX_RANK_NUM];
};
