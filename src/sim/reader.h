// The state shared by the two halves of the PTX reader: declarations (read.c) and instructions (decode.c).
#pragma once

#include "base/table.h"
#include "sim/ptx.h"

typedef struct {
    const char *text;
    int length; // 0 at the end.
} Word;

typedef struct Symbol Symbol;

// What a spelling means at this point of the text.
typedef struct {
    Word word;
    Symbol *symbol;
    const Operation *operation;
    const PtxKernel *label_owner;
    int label;
} Name;

struct Symbol {
    Name *name;
    Symbol *hidden; // The same name's meaning in the scope around.
    bool is_register;
    int64_t count; // Of registers declared as name<count>, otherwise 0.
    int32_t *places;
    Space space;
    int64_t bytes, alignment;
    const PtxKernel *owner; // The kernel that `address` holds for.
    uint64_t address;
};

typedef struct {
    int instruction;
    Name *label; // NULL for the kernel's end.
} Jump;

typedef struct {
    Arena *arena;
    Error *error;
    const char *rest;
    Word word; // The next one, not yet taken.
    int line, version;
    Table names, constants;
    LIST(Symbol *) symbols; // In scope, with NULL where a scope opens.
    LIST(Jump) jumps;
    PtxKernel *kernel;
} PtxReader;

#define READ_FAIL(reader, ...)                                                                               \
    fail_at((reader)->error, (Position){.line = (reader)->line, .column = 1}, __VA_ARGS__)

Word ptx_take(PtxReader *reader);
bool ptx_accept(PtxReader *reader, const char *text);
bool ptx_expect(PtxReader *reader, const char *text);
bool ptx_number(PtxReader *reader, uint64_t *value); // A float gives its bits.
bool ptx_type(Word word, ElementType *type);         // Without its dot. Untyped bits count as unsigned.
Name *ptx_name(PtxReader *reader, Word word);
uint64_t ptx_address(PtxReader *reader, Symbol *variable);
bool ptx_decode(PtxReader *reader); // Reads one instruction.
