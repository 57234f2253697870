/* SPDX-License-Identifier: MIT */
#include "layout.h"

#include <dlfcn.h>

#include "system.h"
#include "vmstructs.h"

/* Not in the tables: CodeHeap's free_sentinel, and nmethod's states, of which in_use is 0. */
#define FREE_SEGMENT 0xff
#define NOT_INSTALLED 0xff
#define INVOCATION_ENTRY_BCI (-1)

#define FIELDS(FIELD)                                                                              \
        FIELD(version, "Abstract_VM_Version::_vm_major_version")                                   \
        FIELD(heaps, "CodeCache::_heaps")                                                          \
        FIELD(array_length, "GrowableArrayBase::_len GenericGrowableArray::_len")                  \
        FIELD(array_data, "GrowableArray<int>::_data")                                             \
        FIELD(heap_memory, "CodeHeap::_memory")                                                    \
        FIELD(heap_map, "CodeHeap::_segmap")                                                       \
        FIELD(heap_shift, "CodeHeap::_log2_segment_size")                                          \
        FIELD(space_low, "VirtualSpace::_low")                                                     \
        FIELD(space_high, "VirtualSpace::_high")                                                   \
        FIELD(interpreter, "AbstractInterpreter::_code")                                           \
        FIELD(queue_buffer, "StubQueue::_stub_buffer")                                             \
        FIELD(frame_words, "CodeBlob::_frame_size")                                                \
        FIELD(frame_complete, "CodeBlob::_frame_complete_offset")                                  \
        FIELD(stubs, "nmethod::_stub_offset")                                                      \
        FIELD(method, "nmethod::_method CompiledMethod::_method")                                  \
        FIELD(entry_bci, "nmethod::_entry_bci")                                                    \
        FIELD(osr_entry, "nmethod::_osr_entry_point")                                              \
        FIELD(original_pc, "nmethod::_orig_pc_offset")                                             \
        FIELD(compile_id, "nmethod::_compile_id")                                                  \
        FIELD(tier, "nmethod::_comp_level")                                                        \
        FIELD(state, "nmethod::_state")                                                            \
        FIELD(const_method, "Method::_constMethod")                                                \
        FIELD(bytecode_size, "ConstMethod::_code_size")                                            \
        FIELD(code_begin, "CodeBlob::_code_begin CodeBlob::_code_offset")                          \
        FIELD(code_end, "CodeBlob::_code_end CodeBlob::_data_offset")                              \
        FIELD(verified_entry, "nmethod::_verified_entry_point nmethod::_verified_entry_offset")    \
        FIELD(deopt, "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset")        \
        FIELD(deopt_mh, "CompiledMethod::_deopt_mh_handler_begin "                                 \
                        "nmethod::_deopt_mh_handler_offset")

/* Only `jitdumpctl diff` needs these, and no release has them all. */
#define OPTIONAL_FIELDS(FIELD)                                                                     \
        FIELD(class_base, "CompressedKlassPointers::_base "                                        \
                          "CompressedKlassPointers::_narrow_klass._base "                          \
                          "Universe::_narrow_klass._base")                                         \
        FIELD(content, "CodeBlob::_content_begin CodeBlob::_content_offset")                       \
        FIELD(data_end, "CodeBlob::_data_end")                                                     \
        FIELD(mutable_data, "CodeBlob::_mutable_data")                                             \
        FIELD(relocation_size, "CodeBlob::_relocation_size")

static struct {
        bool known;
        size_t block_header, nmethod_size, const_method_size;
#define DECLARE(member, names) struct vm_field member;
        FIELDS(DECLARE)
        OPTIONAL_FIELDS(DECLARE)
} vm;

#define READ(member, object) vm_field_read(&vm.member, object)

/* Much that the unwinder relies on is in no table, so a release counts only once it is tested. */
static bool release_is_known(void)
{
        intptr_t release = READ(version, 0);

#if defined(__x86_64__) && defined(__LP64__)
        return release == 11 || release == 17 || release == 21 || release == 25;
#else
        (void)release;
        return false;
#endif
}

static bool read_tables(void *library)
{
#define FIND(member, names)                                                                        \
        vm.member = vmstructs_field(library, names);                                               \
        found &= vm.member.found;
#define TRY(member, names) vm.member = vmstructs_field(library, names);
        bool found = true;

        FIELDS(FIND)
        OPTIONAL_FIELDS(TRY)
        vm.block_header = vmstructs_size(library, "HeapBlock");
        vm.nmethod_size = vmstructs_size(library, "nmethod");
        vm.const_method_size = vmstructs_size(library, "ConstMethod");
        return found && vm.block_header > 0 && vm.nmethod_size > 0 && vm.const_method_size > 0 &&
               release_is_known() &&
               vmstructs_constant_is(library, "frame::interpreter_frame_sender_sp_offset", -1) &&
               vmstructs_constant_is(library, "frame::interpreter_frame_last_sp_offset", -2) &&
               vmstructs_constant_is(library, "frame::entry_frame_call_wrapper_offset", -6);
}

void layout_init(jvmtiEnv *jvmti)
{
        Dl_info owner;
        void *library = dladdr((const void *)(*jvmti)->GetVersionNumber, &owner)
                                ? dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                                : NULL;

        if (library) {
                vm.known = read_tables(library);
                dlclose(library);
        }
        dlerror();
}

bool layout_is_known(void)
{
        return vm.known;
}

/*
 * As CodeHeap::find_start(): each segment's byte in the map leads back towards the block's first.
 * A heap never gives memory back, so whatever the JVM does meanwhile, all these reads are safe.
 */
static uintptr_t find_in_heap(uintptr_t heap, uintptr_t address)
{
        uintptr_t memory = heap + vm.heap_memory.offset, map = heap + vm.heap_map.offset;
        uintptr_t low = (uintptr_t)READ(space_low, memory);
        uintptr_t high = (uintptr_t)READ(space_high, memory);
        const volatile uint8_t *hops = (const uint8_t *)READ(space_low, map);
        intptr_t shift = READ(heap_shift, heap);

        if (address < low || address >= high || shift < 0 || shift > 16)
                return 0;

        size_t segment = (address - low) >> shift;
        if ((uintptr_t)hops + segment >= (uintptr_t)READ(space_high, map))
                return 0;
        for (uint8_t hop; (hop = hops[segment]) > 0; segment -= hop)
                if (hop == FREE_SEGMENT || hop > segment)
                        return 0;

        uintptr_t blob = low + (segment << shift) + vm.block_header;
        return blob + vm.nmethod_size <= high ? blob : 0;
}

/* Newer releases keep an offset from `base` where older ones have a pointer. */
static uintptr_t read_address(const struct vm_field *field, uintptr_t blob, uintptr_t base)
{
        return (uintptr_t)vm_field_read(field, blob) + (field->size < sizeof(void *) ? base : 0);
}

/* The blob whose code begins there, or 0. */
static uintptr_t find_blob(uintptr_t code)
{
        uintptr_t heaps = (uintptr_t)READ(heaps, 0), blob = 0;

        for (intptr_t i = 0; heaps && !blob && i < READ(array_length, heaps); i++)
                blob = find_in_heap(((const uintptr_t *)READ(array_data, heaps))[i], code);
        return blob && read_address(&vm.code_begin, blob, blob) == code ? blob : 0;
}

static size_t code_size(uintptr_t blob)
{
        return read_address(&vm.code_end, blob, blob) - read_address(&vm.code_begin, blob, blob);
}

/* JDK 11 announces a method without the stubs at its end, among which are its deopt handlers. */
static bool is_announced_size(uintptr_t blob, uintptr_t code, size_t size)
{
        return size == code_size(blob) ||
               (size < code_size(blob) && code + size == blob + (uintptr_t)READ(stubs, blob));
}

static uint32_t offset_in(uintptr_t address, uintptr_t code, size_t size)
{
        return address - code < size ? (uint32_t)(address - code) : 0;
}

static uintptr_t class_base(void)
{
        return vm.class_base.found ? (uintptr_t)READ(class_base, 0) : 0;
}

/* A blob that has no such size or offset says -1. */
static struct hotspot_frame read_frame(enum hotspot_kind kind, uintptr_t blob, size_t size)
{
        intptr_t words = READ(frame_words, blob);

        return (struct hotspot_frame){
                .kind = kind,
                .frame_bytes = words > 0 ? (uint32_t)((size_t)words * sizeof(void *)) : 0,
                .complete_offset = offset_in((uintptr_t)READ(frame_complete, blob), 0, size),
                .class_base = class_base(),
        };
}

struct hotspot_frame layout_compiled(const void *code, jint *announced)
{
        uintptr_t start = (uintptr_t)code, blob = vm.known ? find_blob(start) : 0;

        if (!blob || !is_announced_size(blob, start, (size_t)*announced) ||
            (uintptr_t)READ(tier, blob) > TIER_MAX)
                return (struct hotspot_frame){ .kind = HOTSPOT_UNKNOWN };

        size_t size = code_size(blob);
        intptr_t state = READ(state, blob);
        struct hotspot_frame frame = read_frame(HOTSPOT_COMPILED, blob, size);
        frame.verified_entry_offset =
                offset_in(read_address(&vm.verified_entry, blob, start), start, size);
        frame.osr = READ(entry_bci, blob) != INVOCATION_ENTRY_BCI;
        if (frame.osr)
                frame.osr_entry_offset = offset_in((uintptr_t)READ(osr_entry, blob), start, size);
        frame.deopt_offset = offset_in(read_address(&vm.deopt, blob, blob), start, size);
        frame.deopt_mh_offset = offset_in(read_address(&vm.deopt_mh, blob, blob), start, size);
        frame.original_pc_offset = (int32_t)READ(original_pc, blob);
        frame.method = (uintptr_t)READ(method, blob);
        frame.compile_id = (uint32_t)READ(compile_id, blob);
        frame.tier = (uint8_t)READ(tier, blob);
        frame.not_entrant = state != 0 && state != NOT_INSTALLED;
        *announced = (jint)size;
        return frame;
}

struct hotspot_frame layout_stub(const void *code, size_t size)
{
        if (!vm.known)
                return (struct hotspot_frame){ .kind = HOTSPOT_UNKNOWN };

        uintptr_t start = (uintptr_t)code, queue = (uintptr_t)READ(interpreter, 0);
        if (queue && (uintptr_t)READ(queue_buffer, queue) - start < size)
                return (struct hotspot_frame){ .kind = HOTSPOT_INTERPRETER };

        /* Many stubs share one blob, which then says nothing about their frames. */
        uintptr_t blob = find_blob(start);
        return blob && code_size(blob) == size
                       ? read_frame(HOTSPOT_STUB, blob, size)
                       : (struct hotspot_frame){ .kind = HOTSPOT_STUB, .class_base = class_base() };
}

struct relocations layout_relocations(const void *code)
{
        uintptr_t blob = find_blob((uintptr_t)code), start = 0, end = 0;
        bool is_wide = READ(version, 0) >= 21;

        if (!blob || !vm.content.found)
                return (struct relocations){ 0 };

        uintptr_t content = read_address(&vm.content, blob, blob);
        if (vm.mutable_data.found && vm.relocation_size.found) {
                start = (uintptr_t)READ(mutable_data, blob);
                end = start + (uintptr_t)READ(relocation_size, blob);
        } else if (vm.data_end.found) {
                /* The table follows the header. Its bounds are the two fields after this one. */
                const uintptr_t *bounds = (const uintptr_t *)(blob + vm.data_end.offset) + 1;

                if (bounds[0] == blob + vm.nmethod_size && bounds[0] <= bounds[1] &&
                    bounds[1] <= content) {
                        start = bounds[0];
                        end = bounds[1];
                }
        }
        return (struct relocations){ (const uint16_t *)start, (const uint16_t *)end,
                                     (const uint8_t *)content, .type_bits = is_wide ? 5 : 4,
                                     .offset_bits = is_wide ? 8 : 10 };
}

/* In the known releases an id points to a word that is never freed. */
uintptr_t layout_method(jmethodID id)
{
        uintptr_t method = id ? __atomic_load_n((const uintptr_t *)id, __ATOMIC_ACQUIRE) : 0;

        return method % sizeof(void *) == 0 ? method : 0;
}

/*
 * A redefinition may free the method at any time. Its memory stays mapped while the class lives,
 * but may be reused, so a pointer from it is followed only if the id still leads there afterwards.
 */
const void *layout_bytecodes(jmethodID id, uintptr_t method, size_t size)
{
        uintptr_t constant = (uintptr_t)READ(const_method, method);

        if (layout_method(id) != method || (size_t)READ(bytecode_size, constant) != size)
                return NULL;
        return (const void *)(constant + vm.const_method_size);
}
