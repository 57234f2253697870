/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "dotnet.h"
#include "nettrace.h"
#include "rundown.h"
#include "system.h"

#define RUNDOWN_PROVIDER u"Microsoft-Windows-DotNETRuntimeRundown"
#define SILENT_PROVIDER u"Jitdump" /* a trace must name one */
#define FORMAT_NETTRACE 1
/* The runtime holds the whole list before it sends any, and allocates only what that takes. */
#define BUFFER_MIB 1024

/* From the runtime's ClrEtwAll.man. */
enum {
        METHOD_DC_END_VERBOSE = 144,
        METHOD_DC_END_IL_TO_NATIVE_MAP = 150,
        MODULE_DC_END = 154,
        ASSEMBLY_DC_END = 156,
};
#define ASSEMBLY_COLLECTIBLE 0x8

/*
 * An assembly is listed after its methods, and may be unloaded by now, so that the runtime must not
 * be asked for its name. Hence the stream is kept, and read twice.
 */
struct rundown {
        char *stream;
        size_t size;
        void *modules,
                *assemblies; /* trees of their events in the stream, which begin with an id */
        struct il_map map;   /* for the next method */
        void (*visit)(const struct method *method);
};

static int find_own_socket(struct sockaddr_un *address)
{
        const char *directory = getenv("TMPDIR");
        char stat[1024] = "";

        FILE *in = fopen("/proc/self/stat", "re");
        if (!in)
                return -errno;
        size_t size = fread(stat, 1, sizeof(stat) - 1, in);
        fclose(in);

        /* The command is field 2, and the start time field 22. */
        const char *field = memrchr(stat, ')', size);
        for (int i = 2; field && i < 22; i++)
                field = strchr(field + 1, ' ');
        if (!field)
                return -EPROTO;

        *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
        int length = snprintf(address->sun_path, sizeof(address->sun_path), DOTNET_SOCKET_FORMAT,
                              directory && *directory ? directory : "/tmp", getpid(),
                              (uint64_t)strtoull(field, NULL, 10));
        return (size_t)length < sizeof(address->sun_path) ? 0 : -ENAMETOOLONG;
}

static bool leads_to_us(int fd)
{
        struct ucred peer;

        return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
               peer.pid == getpid();
}

/* Returns the connection, on which the reply will come; or NULL. */
static FILE *send_command(const struct sockaddr_un *address, uint16_t command, void *body,
                          size_t size)
{
        struct dotnet_ipc_header header = { DOTNET_IPC_MAGIC, (uint16_t)(sizeof(header) + size),
                                            command, 0 };
        struct iovec parts[] = { { &header, sizeof(header) }, { body, size } };
        FILE *connection = NULL;

        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return NULL;

        if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
            leads_to_us(fd) &&
            sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL) > 0)
                connection = fdopen(fd, "r");
        if (!connection)
                close(fd);
        return connection;
}

static FILE *start_trace(const struct sockaddr_un *address)
{
        struct __attribute__((packed)) {
                uint32_t buffer_mib, format;
                uint8_t rundown;
                uint32_t n_providers;
                uint64_t keywords;
                uint32_t level, name_length;
                char16_t name[N_ELEMENTS(SILENT_PROVIDER)];
                uint32_t filter_length;
        } body = {
                .buffer_mib = BUFFER_MIB,
                .format = FORMAT_NETTRACE,
                .rundown = true,
                .n_providers = 1,
                .name_length = N_ELEMENTS(SILENT_PROVIDER),
                .name = SILENT_PROVIDER,
        };

        return send_command(address, DOTNET_IPC_COLLECT_TRACING_2, &body, sizeof(body));
}

static bool read_session(FILE *connection, uint64_t *ret_session)
{
        struct dotnet_ipc_header header;

        return fread(&header, sizeof(header), 1, connection) == 1 &&
               header.command == DOTNET_IPC_OK &&
               fread(ret_session, sizeof(*ret_session), 1, connection) == 1;
}

/* The runtime closes the connection after the last byte. */
static int keep_stream(struct rundown *rundown, FILE *trace)
{
        FILE *copy = open_memstream(&rundown->stream, &rundown->size);
        char chunk[BUFSIZ];

        if (!copy)
                return -ENOMEM;
        for (size_t n; (n = fread(chunk, 1, sizeof(chunk), trace)) > 0;)
                fwrite(chunk, 1, n, copy);

        bool failed = ferror(copy);
        return fclose(copy) != 0 || failed || !rundown->stream ? -ENOMEM : 0;
}

static int rundown_collect(struct rundown *rundown)
{
        struct sockaddr_un address;
        uint64_t session;
        FILE *stop = NULL;

        int r = find_own_socket(&address);
        if (r < 0)
                return r;

        FILE *trace = start_trace(&address);
        if (!trace)
                return -ENOTCONN;

        /* The reply to this comes only once the trace has been read. */
        if (read_session(trace, &session))
                stop = send_command(&address, DOTNET_IPC_STOP_TRACING, &session, sizeof(session));
        r = stop ? keep_stream(rundown, trace) : -ENOTCONN;
        fclose(trace);
        if (stop) {
                read_session(stop, &session);
                fclose(stop);
        }
        return r;
}

static int compare_ids(const void *left, const void *right)
{
        return memcmp(left, right, sizeof(uint64_t));
}

static int index_event(void *context, uint32_t id, struct payload event)
{
        struct rundown *rundown = context;
        void **tree = id == MODULE_DC_END ? &rundown->modules : &rundown->assemblies;

        if (id != MODULE_DC_END && id != ASSEMBLY_DC_END)
                return 0;
        if (event.size < 2 * sizeof(uint64_t))
                return -EPROTO;
        return tsearch(event.data, tree, compare_ids) ? 0 : -ENOMEM;
}

static void describe_assembly(const struct rundown *rundown, struct method *method)
{
        uint64_t module_id = method->module;
        /* A module's second field is the id of its assembly. */
        const uint8_t **module = tfind(&module_id, &rundown->modules, compare_ids);
        const uint8_t **assembly =
                module ? tfind(*module + sizeof(module_id), &rundown->assemblies, compare_ids)
                       : NULL;
        struct utf16 full_name;
        uint32_t flags;

        method->assembly = UTF16(u"");
        if (!assembly)
                return;

        /* The id, a domain, a binding and flags come before "Name, Version=...". */
        struct payload rest = { *assembly, (size_t)(rundown->stream + rundown->size -
                                                    (const char *)*assembly) };
        if (!payload_skip(&rest, 8 + 8 + 8) || !payload_read(&rest, &flags, sizeof(flags)) ||
            !payload_take_string(&rest, &full_name))
                return;
        method->assembly = utf16_before(full_name, ',');
        if (!(flags & ASSEMBLY_COLLECTIBLE) && rundown->map.method_id == method->id)
                method->map = rundown->map;
}

static int visit_event(void *context, uint32_t id, struct payload event)
{
        struct rundown *rundown = context;
        struct method method;

        if (id == METHOD_DC_END_IL_TO_NATIVE_MAP) {
                rundown->map = method_parse_map(event);
        } else if (id == METHOD_DC_END_VERBOSE && method_parse(&method, event)) {
                describe_assembly(rundown, &method);
                rundown->visit(&method);
                rundown->map = (struct il_map){ 0 };
        }
        return 0;
}

int rundown_list(void (*visit)(const struct method *method))
{
        struct rundown rundown = { .visit = visit };
        int r = rundown_collect(&rundown);
        struct payload stream = { (uint8_t *)rundown.stream, rundown.stream ? rundown.size : 0 };

        /* Of a stream that is cut short, the methods that came still count. */
        int indexed = nettrace_read(stream, UTF16(RUNDOWN_PROVIDER), index_event, &rundown);
        nettrace_read(stream, UTF16(RUNDOWN_PROVIDER), visit_event, &rundown);

        tdestroy(rundown.modules, tree_keep_key);
        tdestroy(rundown.assemblies, tree_keep_key);
        free(rundown.stream);
        return r ?: indexed;
}
