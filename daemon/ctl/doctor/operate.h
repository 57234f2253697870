/* SPDX-License-Identifier: MIT */
/* The commands that operate the daemon, for remedies: systemd's, or those for one run by hand. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/doctor/findings.h"

/* Whether systemd has a unit file for it. */
bool operate_is_installed(void);

/* Each ends a finding, like findings_mend(). `first` is a command to run before, or NULL. */
void operate_restart(struct findings *findings, const char *first);
void operate_set(struct findings *findings, const char *key, const char *value);
void operate_edit(struct findings *findings);
void operate_raise_limit(struct findings *findings);
void operate_prioritize(struct findings *findings);
void operate_permit_bpf(struct findings *findings);
void operate_show_log(struct findings *findings);
