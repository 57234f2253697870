/* SPDX-License-Identifier: MIT */
/* A configuration file, and with it the parsers of sizes and ages. */
#include "base/cleanup.h"
#include "base/log.h"
#include "fuzz.h"
#include "server/config/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        static char program[] = "jitdumpd";
        char *argv[] = { program, NULL };
        CLEANUP(freep) char *path = fuzz_path("config");
        CLEANUP(config_deinit) struct config config = { 0 };
        struct settings flags;

        log_set_level(LOG_CRIT);
        assert(settings_parse(&flags, 1, argv) == 1);
        flags.config = path;
        fuzz_write_file("config", (struct bytes){ data, size });

        if (config_init(&config, &flags) == 0)
                assert(config.settings.limits.connections_per_user > 0 && *config.settings.socket);
        return 0;
}
