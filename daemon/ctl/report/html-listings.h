/* SPDX-License-Identifier: MIT */
/* The instructions of the page's versions. */
#pragma once

#include "ctl/report/html-model.h"
#include "ctl/report/html-pack.h"

/*
 * From the hottest on, in about `room` compressed bytes: first whole versions, then only what is
 * near their samples, and then none.
 */
void pack_listings(struct section *section, const struct page_model *model, size_t room);
