#include <tilerun/kernel.h>

void tr_device_only(tr_ctx *k) { tr_fail(k, "it has only a device form, for the platform cuda"); }
