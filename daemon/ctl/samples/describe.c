/* SPDX-License-Identifier: MIT */
#include "ctl/samples/describe.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/runtimes/runtimes.h"
#include "inject/tables.h"
#include "store/statistics.h"

uint32_t describe_text(struct profile *profile, struct bytes text)
{
        CLEANUP(buffer_deinit) struct buffer safe = { 0 };

        text_append_escaped(&safe, (const char *)text.data ?: "", text.size);
        buffer_append(&safe, "", 1);
        exit_unless_allocated(!safe.failed);
        return intern(&profile->strings, safe.data, safe.size);
}

static uint32_t add_string(struct profile *profile, const char *text)
{
        return text && *text ? describe_text(profile, bytes_of_string(text)) : 0;
}

/* `tier` is what the runtime has stated beside the name, or ""; NULL if that is lost. */
static uint32_t add_function(struct profile *profile, struct bytes name, enum frame_kind kind,
                             const char *module, const char *tier)
{
        struct profile_function function = { .module = add_string(profile, module), .kind = kind };

        if (name.size == 0)
                name = bytes_of_string("[unknown]");
        function.name = function.method = describe_text(profile, name);

        struct tier_mark mark = *module ? (struct tier_mark){ 0 } : runtimes_find_mark(name);
        if (mark.size > 0) {
                CLEANUP(freep) char *method = runtimes_method_name(name);

                function.method = intern_string(&profile->strings, method);
        }
        if (kind == FRAME_COMPILED && mark.interpreted)
                function.kind = FRAME_INTERPRETED;
        else if (kind == FRAME_COMPILED)
                function.tier = add_string(profile, tier && *tier ? tier : mark.tier ?: tier ?: "unknown tier");
        return INTERN(&profile->functions, function);
}

static uint32_t add_frame(struct profile *profile, uint32_t function, const char *file,
                          uint32_t line)
{
        struct profile_frame frame = { function, line ? add_string(profile, file) : 0, line };

        return INTERN(&profile->frames, frame);
}

static uint32_t add_location(struct profile *profile, struct spot spot, struct numbers frames,
                             uint32_t code, uint64_t offset)
{
        struct profile_location location = {
                spot.address,
                intern(&profile->frame_lists, frames.at, frames.count * sizeof(*frames.at)),
                code,
                (uint32_t)offset,
                spot.is_caller,
        };

        return INTERN(&profile->locations, location);
}

static uint32_t add_own_function(struct profile *profile, const struct function *function,
                                 const struct version *version)
{
        struct statistics statistics;

        bytes_read_padded(function->statistics, &statistics, sizeof(statistics));
        statistics.opt_level[sizeof(statistics.opt_level) - 1] = '\0';
        return add_function(profile, function->name,
                            version->observed || !function->name.data ? FRAME_UNKNOWN
                            : version->bytecode                       ? FRAME_INTERPRETED
                                                                      : FRAME_COMPILED,
                            "", statistics.opt_level);
}

uint32_t describe_version(struct profile *profile, struct rangemap *cache, struct spot spot,
                          const struct source *source, const struct version *version,
                          uint64_t offset)
{
        const struct tables *tables = tables_get(cache, source->history, version);
        struct profile_code code = { (uint32_t)source->number,
                                     (uint32_t)(version - source->history->timeline.versions) };
        struct position positions[INLINE_DEPTH_MAX + 1];
        uint32_t frames[N_ELEMENTS(positions)];

        size_t count = tables_positions(
                tables, spot.is_caller ? offset : tables_leaf_offset(tables, offset), positions);
        for (size_t i = 0; i < count; i++) {
                const struct position *it = &positions[i];
                uint32_t function = it->callee
                                            ? add_function(profile, bytes_of_string(it->callee),
                                                           FRAME_INLINED, "", "")
                                            : add_own_function(profile, &tables->function, version);

                frames[i] = add_frame(profile, function, it->line.file, it->line.line);
        }
        return add_location(profile, spot, (struct numbers){ frames, count },
                            INTERN(&profile->codes, code), offset);
}

uint32_t describe_frames(struct profile *profile, struct spot spot, enum frame_kind kind,
                         const char *module, const struct native_frame *frames, size_t count)
{
        uint32_t numbers[NATIVE_FRAMES_MAX];

        for (size_t i = 0; i < count; i++) {
                uint32_t function =
                        add_function(profile, bytes_of_string(frames[i].name),
                                     i + 1 < count ? FRAME_INLINED : kind, module, NULL);

                numbers[i] = add_frame(profile, function, frames[i].file, frames[i].line);
        }
        return add_location(profile, spot, (struct numbers){ numbers, count }, PROFILE_NONE, 0);
}
