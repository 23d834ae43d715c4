// The objects behind PJRT's handles, and what the plugin's files ask of each other.
//
// Every call has done its work on the host when it returns, so events are born ready. On a GPU the work may
// still be queued: it is waited for only when the host asks for a value, or whether a buffer is ready.
#pragma once

#include "api/back_end.h"
#include "pjrt/abi.h"

#include <stdatomic.h>

// Failures and events.

typedef struct Failure Failure;
typedef struct Event Event;

Failure *failure_from(const Error *error); // NULL unless it has failed.
Failure *refuse(Status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
Failure *out_of_memory(void);
Failure *do_nothing(void *call);

extern Event ready_event;
// A failed event, or the ready one.
Event *event_from(const Error *error);
// The one kind that is not born ready. The host gets it, and `event_fire` must be called on it once.
Event *event_pending(void);
void event_fire(void *address, void *event);

// Clients.

enum { MEMORY_KINDS = 3, MEMORY_NOTES = 8 };

typedef struct Client Client;

typedef struct {
    const void *functions;
    Client *client;
    int kind;
    struct {
        const void *key;
        void *value;
        void (*release)(void *value);
    } notes[MEMORY_NOTES]; // The host's.
} Memory;

// Also stands for its one device, and for that device's description.
struct Client {
    Client *self; // The list of its devices.
    CompileOptions options;
    const DeviceFunctions *gpu; // NULL on the CPU.
    void *device;
    _Atomic uint64_t queued, finished; // Each piece of work on the GPU takes the next ticket.
    char version[128], device_kind[48], device_name[48];
    int memory_count;
    Memory memories[MEMORY_KINDS], *memory_list[MEMORY_KINDS];
};

extern const char *const memory_kinds[MEMORY_KINDS];

Failure *answer_text(ListQuestion *call, const char *text);
// The ticket of work that was just queued. It is 0 on the CPU.
uint64_t client_ticket(Client *client);
bool client_await(Client *client, uint64_t ticket, Error *error);

// Buffers.

// Memory that the host lends, and takes back with give_back(address, state).
typedef struct {
    void (*give_back)(void *address, void *state);
    void *state;
} Loan;

typedef struct {
    Memory *memory;
    _Atomic uint64_t state; // Who needs the block and the struct: see buffer.c.
    Block block;
    Loan loan;
    bool is_lent, is_token;
    uint64_t ticket;        // Of the work that fills it.
    _Atomic(void *) mirror; // Of a GPU's buffer: a copy for a host that wants its address.
    Shape shape;
    int64_t sizes[];
} Buffer;

int host_type(ElementType type);
bool type_from_host(int number, ElementType *type, Error *error);

Buffer *buffer_new(Memory *memory, Shape shape, Error *error); // With no block yet.
bool buffer_allocate(Buffer *buffer, Error *error);
void buffer_delete(Buffer *buffer);
void buffer_destroy(Buffer *buffer); // Harmless on NULL.
// While a buffer is held its block stays, even if it is deleted. A deleted one cannot be held.
bool buffer_hold(Buffer *buffer, Error *error);
void buffer_drop(Buffer *buffer);
// Deletes a held buffer. If nothing else can see its block, that moves to `heir`, and the answer is true.
bool buffer_bequeath(Buffer *buffer, Buffer *heir);

// Executables.

// A parameter or a result.
typedef struct {
    Shape shape;
    bool is_token, is_donated;
    int memory_kind;
    int donor; // Of a result: the parameter whose memory it may take, or -1.
} Argument;

// Serves as both of PJRT's kinds, the loaded executable and its description.
typedef struct {
    atomic_int references;
    atomic_bool is_deleted;
    Client *client;
    char *archive; // The texts and the sizes point into it.
    FuseeExecutable *program;
    const char *name, *fingerprint, *source;
    int64_t archive_bytes, source_bytes;
    void *answers; // Lists that the host asks for, in one block from malloc.
    int parameter_count, result_count;
    Argument arguments[]; // The parameters, then the results.
} Executable;

bool executable_prepare_answers(Executable *executable); // False if memory runs out.
void executable_release(Executable *executable);

// Layouts: every array is row-major, so a layout's handle only tells its rank.
void *layout_of_rank(int rank);

// The table's parts.

extern const Entry failure_entries[], client_entries[], buffer_entries[], transfer_entries[],
    compile_entries[], executable_entries[], execute_entries[];

Failure *add_user_data(void *call);
Failure *parameter_layouts(CountedListQuestion *call);
Failure *result_layouts(CountedListQuestion *call);
