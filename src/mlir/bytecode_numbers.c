// The bytecode's smallest parts. Nothing else in the reader moves a cursor.
#include "mlir/bytecode_reader.h"

#include <string.h>

bool is_damaged(Decoder *decoder, const Bytes *place, const char *cause) {
    return fail(decoder->error, "the bytecode is damaged at byte %td: %s", place->at - decoder->start, cause);
}

Bytes take_bytes(Decoder *decoder, Bytes *bytes, uint64_t count) {
    if (count > (uint64_t)(bytes->end - bytes->at))
        is_damaged(decoder, bytes, "it ends too soon");
    const uint8_t *start = bytes->at;
    bytes->at += decoder->error->failed ? 0 : count;
    return (Bytes){start, bytes->at};
}

uint8_t take_byte(Decoder *decoder, Bytes *bytes) {
    Bytes byte = take_bytes(decoder, bytes, 1);
    return byte.at < byte.end ? *byte.at : 0;
}

// The trailing zeros of the first byte count the bytes that follow.
uint64_t take_number(Decoder *decoder, Bytes *bytes) {
    uint8_t first = take_byte(decoder, bytes);
    if (first & 1)
        return first >> 1;
    int length = first ? __builtin_ctz(first) : 8;
    Bytes tail = take_bytes(decoder, bytes, (uint64_t)length);
    uint64_t rest = 0;
    memcpy(&rest, tail.at, (size_t)(tail.end - tail.at));
    return first ? (rest << 8 | first) >> (length + 1) : rest;
}

uint64_t take_flagged(Decoder *decoder, Bytes *bytes, bool *flag) {
    uint64_t number = take_number(decoder, bytes);
    *flag = number & 1;
    return number >> 1;
}

int64_t take_signed(Decoder *decoder, Bytes *bytes) {
    bool is_negative;
    int64_t half = (int64_t)take_flagged(decoder, bytes, &is_negative);
    return is_negative ? ~half : half;
}

bool is_in_table(Decoder *decoder, const Bytes *place, uint64_t index, int count) {
    return !decoder->error->failed &&
           (index < (uint64_t)count || is_damaged(decoder, place, "an index is out of range"));
}

Text string_at(Decoder *decoder, const Bytes *place, uint64_t index) {
    return is_in_table(decoder, place, index, decoder->strings.count) ? decoder->strings.items[index]
                                                                      : (Text){"", 0};
}

bool more(Decoder *decoder, uint64_t *count) {
    if (!*count || decoder->error->failed)
        return false;
    --*count;
    return arena_has_room(decoder->scratch, decoder->error);
}
