/* SPDX-License-Identifier: MIT */
/* What the histories tell the page: the versions of its methods, and compiles and code over time.
 */
#pragma once

#include "ctl/report/html-model.h"
#include "ctl/report/html-pack.h"

/* It logs its failure. */
int pack_versions(struct section *section, struct page_model *model);
