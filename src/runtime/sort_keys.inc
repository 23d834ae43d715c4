// The loops of sort_keys.h for keys of type KEY, written so that the C compiler vectorises them. LANE is
// KEY widened to at least 32 bits, and NAMED gives a name its suffix.

static inline Item NAMED(item)(KEY key, int64_t position) {
    return (Item)key >> (sizeof key == 8 ? 32 : 0) << 32 | (Item)position;
}

VECTORISED static void NAMED(load)(const void *keys, int64_t begin, int64_t end, Item *restrict items) {
#pragma omp simd
    for (int64_t at = begin; at < end; at++)
        items[at - begin] = NAMED(item)(((const KEY *)keys)[at], at);
}

VECTORISED static void NAMED(find_minima)(const void *keys, int64_t begin, int64_t end, void *restrict minima,
                                          int64_t groups) {
    KEY *least = minima;
    memset(least, 0xff, (size_t)groups * sizeof(KEY));
    for (int64_t start = begin; start < end; start += groups) {
        const KEY *next = (const KEY *)keys + start;
        int64_t count = smaller(groups, end - start);
#pragma omp simd
        for (int64_t at = 0; at < count; at++)
            least[at] = next[at] < least[at] ? next[at] : least[at];
    }
}

VECTORISED static int64_t NAMED(load_least)(const void *keys, int64_t begin, int64_t end,
                                            Item *restrict items, const void *bound, int64_t keep) {
    KEY most = *(const KEY *)bound;
    int64_t count = 0, ties = 0;
    for (int64_t start = begin; start < end; start += KEY_BLOCK) {
        const KEY *block = (const KEY *)keys + start;
        uint32_t wanted = 0;
        if (end - start >= KEY_BLOCK)
            for (uint32_t at = 0; at < KEY_BLOCK; at++)
                wanted |= (uint32_t)(block[at] <= most) << at;
        else
            wanted = (1U << (end - start)) - 1;
        for (; wanted; wanted &= wanted - 1) {
            int at = __builtin_ctz(wanted);
            items[count++] = NAMED(item)(block[at], start + at);
            ties += block[at] == most;
        }
        if (ties >= keep) { // Later ties cannot be among the first `keep`.
            if (!most)
                break;
            most--;
            ties = 0;
        }
    }
    return count;
}

// Short rows, one in each vector lane: an element's place is the number of those that go before it.
VECTORISED static void NAMED(rank)(const void *keys, int64_t rows, int64_t length, int32_t *result,
                                   int64_t keep) {
    LANE columns[LONGEST_RANKED_ROW][RANKED_ROWS];
    int32_t whole_rows[RANKED_ROWS * LONGEST_RANKED_ROW];
    int32_t *order = keep == length ? result : whole_rows;
    for (int64_t at = 0; at < length; at++)
        for (int64_t row = 0; row < RANKED_ROWS; row++)
            columns[at][row] = ((const KEY *)keys)[smaller(row, rows - 1) * length + at];
    for (int32_t at = 0; at < length; at++) {
        LANE places[RANKED_ROWS] = {0};
        for (int64_t other = 0; other < at; other++)
#pragma omp simd
            for (int row = 0; row < RANKED_ROWS; row++)
                places[row] += columns[other][row] <= columns[at][row];
        for (int64_t other = at + 1; other < length; other++)
#pragma omp simd
            for (int row = 0; row < RANKED_ROWS; row++)
                places[row] += columns[other][row] < columns[at][row];
        for (int64_t row = 0; row < rows; row++)
            order[row * length + (int64_t)places[row]] = at;
    }
    for (int64_t row = 0; order != result && row < rows; row++)
        memcpy(result + row * keep, order + row * length, (size_t)keep * sizeof *result);
}

static const KeyLoops NAMED(loops) = {NAMED(load), NAMED(find_minima), NAMED(load_least)};

#undef KEY
#undef LANE
#undef NAMED
