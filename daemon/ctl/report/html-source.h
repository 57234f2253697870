/* SPDX-License-Identifier: MIT */
/* The text of the source lines near those that the page's JIT code has samples in. */
#pragma once

#include "ctl/report/html-model.h"
#include "ctl/report/html-pack.h"

/* In about `room` compressed bytes. It warns of files that it cannot read. */
void pack_source(struct section *section, const struct page_model *model, size_t room);
