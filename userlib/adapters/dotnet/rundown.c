/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "diagnostics.h"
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
        MODULE_DC_END = 154,
        ASSEMBLY_DC_END = 156,
};

struct event {
        struct event *next;
        uint64_t key; /* the payload begins with the id of its method, module or assembly */
        size_t size;
        uint8_t data[];
};

/*
 * An assembly is listed after its methods, and may be unloaded by now, so that the runtime must not
 * be asked for its name. Hence all is kept until the end.
 */
struct rundown {
        struct event *methods;
        void *modules, *assemblies; /* trees of events */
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

static int compare_events(const void *left, const void *right)
{
        const struct event *a = left, *b = right;

        return (a->key > b->key) - (a->key < b->key);
}

static int keep_event(void *context, uint32_t id, struct payload payload)
{
        struct rundown *rundown = context;
        uint64_t key;

        if (id != METHOD_DC_END_VERBOSE && id != MODULE_DC_END && id != ASSEMBLY_DC_END)
                return 0;
        if (payload.size < sizeof(key))
                return -EPROTO;

        struct event *event = malloc(sizeof(*event) + payload.size);
        if (!event)
                return -ENOMEM;
        memcpy(&key, payload.data, sizeof(key));
        *event = (struct event){ .next = rundown->methods, .key = key, .size = payload.size };
        memcpy(event->data, payload.data, payload.size);

        if (id == METHOD_DC_END_VERBOSE) {
                rundown->methods = event;
                return 0;
        }

        struct event **kept =
                tsearch(event, id == MODULE_DC_END ? &rundown->modules : &rundown->assemblies,
                        compare_events);
        if (!kept || *kept != event)
                free(event);
        return kept ? 0 : -ENOMEM;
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
        r = stop ? nettrace_read(trace, UTF16(RUNDOWN_PROVIDER), keep_event, rundown) : -ENOTCONN;
        fclose(trace);
        if (stop) {
                read_session(stop, &session);
                fclose(stop);
        }
        return r;
}

/* The payload after its id, or an empty one. */
static struct payload find_event(void *const *tree, uint64_t key)
{
        struct event **found = tfind(&(struct event){ .key = key }, tree, compare_events);

        if (!found)
                return (struct payload){ 0 };
        return (struct payload){ (*found)->data + sizeof(key), (*found)->size - sizeof(key) };
}

static struct utf16 assembly_name(const struct rundown *rundown, uint64_t module_id)
{
        struct payload module = find_event(&rundown->modules, module_id);
        struct utf16 full_name;
        uint64_t id;

        if (!payload_read(&module, &id, sizeof(id)))
                return UTF16(u"");

        /* A domain, a binding and flags come before "Name, Version=...". */
        struct payload assembly = find_event(&rundown->assemblies, id);
        if (!payload_skip(&assembly, 8 + 8 + 4) || !payload_take_string(&assembly, &full_name))
                return UTF16(u"");
        return utf16_before(full_name, ',');
}

int rundown_list(void (*visit)(const struct method *method))
{
        struct rundown rundown = { 0 };
        int r = rundown_collect(&rundown);

        while (rundown.methods) {
                struct event *event = rundown.methods;
                struct method method;

                if (method_parse(&method, (struct payload){ event->data, event->size })) {
                        method.assembly = assembly_name(&rundown, method.module);
                        visit(&method);
                }
                rundown.methods = event->next;
                free(event);
        }
        tdestroy(rundown.modules, free);
        tdestroy(rundown.assemblies, free);
        return r;
}
