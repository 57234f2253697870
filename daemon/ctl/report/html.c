/* SPDX-License-Identifier: MIT */
/* One file that needs no other: the sources in page/, and the profile in two sections. */
#include <nettle/sha2.h>

#include "base/alloc.h"
#include "ctl/report/html-listings.h"
#include "ctl/report/html-profile.h"
#include "ctl/report/html-source.h"

/* In compressed bytes. Base64 adds a third, and the last of a kind may overdraw. */
#define PROFILE_ROOM 4600000
#define SOURCE_ROOM 800000
#define TEXTS_ROOM 2200000

#define SAMPLES_MAX 2000000

#define INCLUDE(file) ".incbin \"daemon/ctl/report/page/" file "\"\n"
#define EMBED(name, includes)                                                                      \
        __asm__(".pushsection .rodata\n" #name ":\n" includes ".byte 0\n.popsection");             \
        extern const char name[] __attribute__((visibility("hidden")))

EMBED(page_style, INCLUDE("page.css"));
EMBED(page_body, INCLUDE("body.html"));

/* The last one starts the page. */
EMBED(page_script, INCLUDE("dom.js") INCLUDE("format.js") INCLUDE("colours.js") INCLUDE("data.js")
                           INCLUDE("scope.js") INCLUDE("boxes.js") INCLUDE("flame.js")
                                   INCLUDE("timeline.js") INCLUDE("hottest.js") INCLUDE("code.js")
                                           INCLUDE("method.js") INCLUDE("page.js"));

static void print_hash(const char *directive, const char *text, FILE *out)
{
        uint8_t digest[SHA256_DIGEST_SIZE];
        struct sha256_ctx context;

        sha256_init(&context);
        sha256_update(&context, strlen(text), (const uint8_t *)text);
        sha256_digest(&context, sizeof(digest), digest);
        fprintf(out, "; %s 'sha256-", directive);
        print_base64((struct bytes){ digest, sizeof(digest) }, out);
        fputc('\'', out);
}

/* The policy lets the page load nothing, run only its own script, and parse no more markup. */
static void print_head(FILE *out)
{
        fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
              "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
              "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
              out);
        print_hash("style-src", page_style, out);
        print_hash("script-src", page_script, out);
        fprintf(out,
                "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<title>jitdumpctl report</title>\n<style>%s</style>\n",
                page_style);
}

/* How large a section is shows only once it is compressed. */
static int fit_profile(struct section *section, struct page_model *model,
                       const struct report *report)
{
        for (size_t limit = SAMPLES_MAX;;) {
                page_model_init(model, report, limit);

                size_t most = max_u64(model->recordings[0].n_kept, model->recordings[1].n_kept);
                int r = pack_profile(section, model);
                if (r < 0 || section->packed.size <= PROFILE_ROOM || most == 1)
                        return r;

                limit = max_u64(most * PROFILE_ROOM / 10 * 9 / section->packed.size, 1);
                section_deinit(section);
                page_model_deinit(model);
        }
}

int html_write(const struct report *report)
{
        CLEANUP(page_model_deinit) struct page_model model = { 0 };
        CLEANUP(section_deinit) struct section profile = { 0 };
        CLEANUP(section_deinit) struct section texts = { 0 };

        int r = fit_profile(&profile, &model, report);
        if (r < 0)
                return r;

        append_uleb(&texts.part, report->with_source);
        if (report->with_source)
                pack_source(&texts, &model, SOURCE_ROOM);
        append_uleb(&texts.part, 0);
        pack_listings(&texts, &model, excess_u64(TEXTS_ROOM, texts.packed.size));

        print_head(report->out);
        fputs(page_body, report->out);
        section_print(&profile, "profile", report->out);
        section_print(&texts, "texts", report->out);
        fprintf(report->out, "<script>%s</script>\n", page_script);
        return 0;
}
