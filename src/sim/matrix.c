// The instructions with which a warp works on matrices, as the PTX manual lays them out over its lanes.
//
// A square is 8 rows of 16 bytes, in one register. Each four lanes hold a row, with a word for each lane.
#include "sim/warp.h"

enum { SQUARE_ROWS = 8, ROW_WORDS = 4, MOST_TERMS = 32, BITS_BELOW_TF32 = 0x1fff };

// Each lane has just loaded one whole row into the four registers. Eight lanes in turn have one square's.
static void deal_squares(char *file, const Instruction *instruction) {
    uint16_t rows[LANES][SQUARE_ROWS];
    for (int word = 0; word < ROW_WORDS; word++)
        for (int lane = 0; lane < LANES; lane++)
            memcpy(&rows[lane][2 * (ptrdiff_t)word],
                   (Lane32 *)(file + instruction->operands[word].place) + lane, 4);
    for (int square = 0; square < ROW_WORDS; square++)
        for (int half = 0; half < 2 * LANES; half++) {
            int row = half / SQUARE_ROWS, column = half % SQUARE_ROWS;
            ((Lane16 *)(file + instruction->operands[square].place))[half] =
                instruction->is_transposed ? rows[square * SQUARE_ROWS + column][row]
                                           : rows[square * SQUARE_ROWS + row][column];
        }
}

// Puts a square's elements into `rows`, from the term `first` on.
static void read_square(const char *file, Column square, ElementType type, int first,
                        double (*rows)[MOST_TERMS]) {
    int length = ROW_WORDS * 4 / type_bytes(type);
    uint64_t ignored = type == TYPE_F32 ? BITS_BELOW_TF32 : 0;
    for (int at = 0; at < SQUARE_ROWS * length; at++)
        rows[at / length][first + at % length] =
            bits_to_double(type, load_bits(type, file + square.place, at) & ~ignored);
}

// The manual leaves the order and the rounding of the sum open. This rounds once.
static void multiply_matrices(char *file, const Instruction *instruction) {
    const Column *results = instruction->fragments, *left = results + 4, *right = left + 4,
                 *totals = right + 2;
    ElementType type = instruction->source_type;
    int length = ROW_WORDS * 4 / type_bytes(type);
    double rows[2 * SQUARE_ROWS][MOST_TERMS] = {0}, columns[SQUARE_ROWS][MOST_TERMS] = {0};
    for (int square = 0; square < 4; square++)
        read_square(file, left[square], type, square / 2 * length,
                    &rows[(ptrdiff_t)square % 2 * SQUARE_ROWS]);
    for (int square = 0; square < 2; square++)
        read_square(file, right[square], type, square * length, columns);
    uint32_t sums[4][LANES];
    for (int at = 0; at < 4; at++)
        for (int lane = 0; lane < LANES; lane++) {
            const double *row = rows[at / 2 * SQUARE_ROWS + lane / 4],
                         *column = columns[lane % 4 * 2 + at % 2];
            double sum = bits_to_double(instruction->type,
                                        load_bits(instruction->type, file + totals[at].place, lane));
            for (int term = 0; term < 2 * length; term++)
                sum += row[term] * column[term];
            sums[at][lane] =
                (uint32_t)(type_is_float(type) ? bits_from_double(TYPE_F32, sum) : (uint64_t)(int64_t)sum);
        }
    for (int at = 0; at < 4; at++)
        memcpy(file + results[at].place, sums[at], sizeof sums[at]);
}

bool warp_matrix(Block *block, Warp *warp, const Instruction *instruction, uint32_t mask) {
    if (mask != UINT32_MAX)
        return block_fault(block, CUDA_LAUNCH_FAILED, instruction, warp->first_thread + __builtin_ctz(~mask),
                           "divergent matrix instruction: the thread does not run it with its warp");
    (instruction->action == DO_DEAL_SQUARES ? deal_squares : multiply_matrices)(warp->file, instruction);
    return true;
}
