# SPDX-License-Identifier: MIT

SONAME := libjitdump.so.1
LIBRARY_OBJECTS := $(call objects,userlib)
LIBRARY_STATIC := $(BUILD)/lib/libjitdump.a
LIBRARY_SHARED := $(BUILD)/lib/$(SONAME)

.PHONY: library install-library
all: library
library: $(LIBRARY_STATIC) $(LIBRARY_SHARED) $(BUILD)/lib/libjitdump.so

$(BUILD)/obj/userlib/%.o: INCLUDES += -Iuserlib
# Without a PLT the code is smaller, and no call waits for a symbol to be bound.
$(BUILD)/obj/userlib/%.o: OBJECT_FLAGS += -fPIC -fno-plt -fvisibility=hidden
# These are off the path of a steady call, and a runtime's users care for the library's size.
COLD := daemon-link drops handshake inlines lifecycle ring seccomp status system timer-clock
$(COLD:%=$(BUILD)/obj/userlib/%.o): OBJECT_FLAGS += -Os

# One object with its internal names made local, so that they cannot clash with a runtime's.
$(LIBRARY_STATIC): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -r -nostdlib -o $(BUILD)/obj/libjitdump.o $^
	$(shell $(CC) -print-prog-name=objcopy) --localize-hidden $(BUILD)/obj/libjitdump.o
	rm -f $@
	$(AR) rcs $@ $(BUILD)/obj/libjitdump.o

$(LIBRARY_SHARED): $(LIBRARY_OBJECTS) userlib/jitdump.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,userlib/jitdump.map \
		-Wl,--no-undefined-version -o $@ $(LIBRARY_OBJECTS)

$(BUILD)/lib/libjitdump.so: $(LIBRARY_SHARED)
	ln -sf $(SONAME) $@

INSTALLED += $(INCLUDEDIR)/jitdump.h $(INCLUDEDIR)/jitdump-timer.h \
	$(addprefix $(LIBDIR)/,libjitdump.a libjitdump.so $(SONAME) pkgconfig/jitdump.pc)
install: install-library
install-library: library
	install -Dm644 -t $(DESTDIR)$(INCLUDEDIR) userlib/jitdump.h userlib/jitdump-timer.h
	install -Dm644 -t $(DESTDIR)$(LIBDIR) $(LIBRARY_STATIC) $(LIBRARY_SHARED)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libjitdump.so
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		userlib/jitdump.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/jitdump.pc
