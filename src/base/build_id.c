// Finds the loaded object that holds this code, and reads the note that `ld --build-id` left in it.
#include "base/build_id.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool holds_this_code(const struct dl_phdr_info *object) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)holds_this_code - object->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return true;
    }
    return false;
}

static size_t padded(size_t size, const ElfW(Phdr) * segment) {
    return (size + segment->p_align - 1) & ~(segment->p_align - 1);
}

static void read_notes(const unsigned char *notes, const ElfW(Phdr) * segment, BuildId *id) {
    for (size_t at = 0; at < segment->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = padded(at + sizeof *note + note->n_namesz, segment);
        if (note->n_type == NT_GNU_BUILD_ID && strcmp((const char *)(note + 1), "GNU") == 0)
            for (size_t i = 0; i < note->n_descsz && i < sizeof id->text / 2; i++)
                snprintf(id->text + 2 * i, 3, "%02x", notes[content + i]);
        at = padded(content + note->n_descsz, segment);
    }
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *id) {
    (void)size;
    if (!holds_this_code(object))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type ==
            PT_NOTE) // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives integers.
            read_notes((const unsigned char *)(object->dlpi_addr + segment->p_vaddr), segment, id);
    }
    return 1;
}

BuildId build_id(void) {
    BuildId id = {0};
    dl_iterate_phdr(visit_object, &id);
    return id;
}
