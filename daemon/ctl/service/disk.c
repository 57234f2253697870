/* SPDX-License-Identifier: MIT */
#include "ctl/service/disk.h"

void disk_output(const json_object *disk, struct output *output)
{
        static const char *const sizes[][2] = {
                { "use", "Disk use" },
                { "max_use", "  at most" },
                { "user_use", "Your use" },
                { "max_user_use", "  at most" },
                { "available", "Disk free" },
                { "keep_free", "  at least" },
                { "max_capture_size", "Capture limit" },
        };
        uint64_t age = json_count(disk, "max_age_seconds");

        output_begin_object(output, "disk");
        for (size_t i = 0; i < N_ELEMENTS(sizes); i++)
                output_bytes(output, sizes[i][0], sizes[i][1], json_count(disk, sizes[i][0]));
        output_count(output, "max_age_seconds", NULL, age);
        if (age == 0)
                output_text(output, NULL, "Age limit", "none");
        else
                output_count(output, NULL, "Age limit", age % 86400 == 0 ? age / 86400 : age);
        if (age > 0)
                output_remark(output, age % 86400 == 0 ? " d" : " s");
        output_end(output);
}
