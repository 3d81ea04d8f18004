/* The kernels of kernels.cpp, by func_id. */
#ifndef TESTS_SCENE_IDS_H
#define TESTS_SCENE_IDS_H

enum { FILL, APPEND, COPY, DESCRIBE, MEET, BAD_VIEW, PLACE_CUBE, PLACE_VECTOR, KERNEL_COUNT };

#endif
