/* SPDX-License-Identifier: MIT */
/* The page's first section, which has all but instructions and source text. */
#pragma once

#include "ctl/report/html-model.h"
#include "ctl/report/html-pack.h"

/* Uses up the model's samples. It logs its failure. */
int pack_profile(struct section *section, struct page_model *model);
