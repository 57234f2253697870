/* SPDX-License-Identifier: MIT */
/* A function's address and size, its table's address, and the table. A normal table stays as it is.
 */
#include "base/cleanup.h"
#include "fuzz.h"
#include "store/ehframe.h"
#include "wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        CLEANUP(buffer_deinit) struct buffer again = { 0 };
        CLEANUP(buffer_deinit) struct buffer header = { 0 };
        struct bytes raw = { data, size };
        struct {
                uint64_t address, size, table_address;
        } given;

        if (!bytes_read(&raw, &given, sizeof(given)) || given.size > WIRE_FUNCTION_MAX)
                return 0;

        struct function function = { .address = given.address, .code.size = given.size };
        if (eh_frame_normalize(raw, given.table_address, &function, &table))
                return 0;

        struct bytes normal = { table.data, table.size };
        assert(!eh_frame_normalize(normal, given.address + align_up(given.size, 8), &function,
                                   &again));
        assert(again.size == table.size && memcmp(again.data, table.data, table.size) == 0);

        eh_frame_append_header(&header, normal);
        assert(header.size == eh_frame_header_size(normal));
        return 0;
}
