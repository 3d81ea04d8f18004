#ifndef TILERUN_COMM_DOMAIN_PLAN_H
#define TILERUN_COMM_DOMAIN_PLAN_H

#include "comm/domain.h"

/* Checks the options, and fills in the members, buffers and terms of a domain that has only its
 * `rt` and `parent`. Whatever the result, domain_plan_free() undoes it. */
tr_status domain_plan(tr_domain *d, const tr_domain_options *options, message *why);
void domain_plan_free(tr_domain *d);

#endif
