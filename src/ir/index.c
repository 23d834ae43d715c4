#include "ir/index.h"

#include "base/integer.h"

#include <string.h>

static bool indices_match(const void *entry, const void *key) {
    const Index *left = entry, *right = key;
    return left->constant == right->constant && left->term_count == right->term_count &&
           memcmp(left->terms, right->terms, (size_t)left->term_count * sizeof(Term)) == 0;
}

static Index *open_index(IndexPool *pool, int most_terms) {
    return arena_allocate(pool->arena, sizeof(Index) + (size_t)most_terms * sizeof(Term));
}

static void add_term(Index *index, const Atom *atom, int64_t coefficient) {
    if (coefficient)
        index->terms[index->term_count++] = (Term){atom, coefficient};
}

// `index` must be the arena's latest allocation, as it is given back when it is already known.
static const Index *intern(IndexPool *pool, Index *index) {
    uint64_t hash =
        hash_bytes((uint64_t)index->constant, index->terms, (size_t)index->term_count * sizeof(Term));
    const Index *known = table_find(&pool->indices, hash, indices_match, index);
    if (known) {
        arena_rewind(pool->arena, (size_t)((char *)index - pool->arena->start));
        return known;
    }
    index->low = index->high = index->constant;
    for (int at = 0; at < index->term_count; at++) {
        Term term = index->terms[at];
        index->low += term.coefficient * (term.coefficient > 0 ? term.atom->low : term.atom->high);
        index->high += term.coefficient * (term.coefficient > 0 ? term.atom->high : term.atom->low);
        index->dependencies |= term.atom->dependencies;
    }
    table_insert(pool->arena, &pool->indices, hash, index);
    return index;
}

const Index *index_constant(IndexPool *pool, int64_t value) {
    Index *index = open_index(pool, 0);
    index->constant = value;
    return intern(pool, index);
}

const Index *index_of_term(IndexPool *pool, Term term) {
    Index *index = open_index(pool, 1);
    add_term(index, term.atom, term.coefficient);
    return intern(pool, index);
}

static const Index *new_atom(IndexPool *pool, Atom atom) {
    if (atom.low == atom.high)
        return index_constant(pool, atom.low);
    atom.id = pool->atom_count++;
    return index_of_term(pool, (Term){COPY_ARRAY(pool->arena, Atom, &atom, 1), 1});
}

const Index *index_variable(IndexPool *pool, int64_t low, int64_t high, uint64_t dependencies,
                            const void *payload) {
    return new_atom(pool, (Atom){.kind = ATOM_VARIABLE,
                                 .low = low,
                                 .high = high,
                                 .dependencies = dependencies,
                                 .payload = payload});
}

const Index *index_affine(IndexPool *pool, const Index *index, int64_t scale, int64_t offset) {
    if (scale == 1 && !offset)
        return index;
    Index *result = open_index(pool, index->term_count);
    result->constant = index->constant * scale + offset;
    for (int at = 0; at < index->term_count; at++)
        add_term(result, index->terms[at].atom, index->terms[at].coefficient * scale);
    return intern(pool, result);
}

const Index *index_add(IndexPool *pool, const Index *left, const Index *right, int64_t scale) {
    Index *sum = open_index(pool, left->term_count + right->term_count);
    sum->constant = left->constant + right->constant * scale;
    const Term *first = left->terms, *first_end = first + left->term_count;
    const Term *second = right->terms, *second_end = second + right->term_count;
    while (first < first_end || second < second_end) {
        bool first_leads = second == second_end || (first < first_end && first->atom->id <= second->atom->id);
        const Atom *atom = first_leads ? first->atom : second->atom;
        int64_t coefficient = first_leads ? (first++)->coefficient : 0;
        if (second < second_end && second->atom == atom)
            coefficient += (second++)->coefficient * scale;
        add_term(sum, atom, coefficient);
    }
    return intern(pool, sum);
}

// index = whole * divisor + rest, where `rest` has the terms that the divisor does not divide.
typedef struct {
    const Index *whole, *rest;
} Division;

static Division separate(IndexPool *pool, const Index *index, int64_t divisor) {
    Index *whole = open_index(pool, index->term_count);
    whole->constant = floor_divide(index->constant, divisor);
    for (int at = 0; at < index->term_count; at++)
        if (index->terms[at].coefficient % divisor == 0)
            add_term(whole, index->terms[at].atom, index->terms[at].coefficient / divisor);
    Division division = {.whole = intern(pool, whole)};
    division.rest = index_add(pool, index, division.whole, -divisor);
    // If the rest stays within one period, move it to [0, divisor).
    int64_t period = floor_divide(division.rest->low, divisor);
    if (period && period == floor_divide(division.rest->high, divisor)) {
        division.whole = index_affine(pool, division.whole, 1, period);
        division.rest = index_affine(pool, division.rest, 1, -period * divisor);
    }
    return division;
}

static bool is_below(const Index *index, int64_t limit) {
    return index->low >= 0 && index->high < limit;
}

// Looks for a factor of the divisor by which the index divides exactly, but for a rest below that factor.
static int64_t find_factor(IndexPool *pool, const Index *index, int64_t divisor, Division *division) {
    int64_t best = 1;
    for (int at = 0; at < index->term_count; at++) {
        int64_t factor = common_divisor(index->terms[at].coefficient, divisor);
        if (factor <= best)
            continue;
        Division candidate = separate(pool, index, factor);
        if (is_below(candidate.rest, factor)) {
            best = factor;
            *division = candidate;
        }
    }
    return best;
}

static const Index *division_atom(IndexPool *pool, bool is_quotient, const Index *dividend, int64_t divisor) {
    const Index *key = index_constant(pool, is_quotient ? divisor : -divisor);
    const Index *known = pair_map_get(&pool->atoms, dividend, key);
    if (known)
        return known;
    known = new_atom(pool, (Atom){.kind = is_quotient ? ATOM_QUOTIENT : ATOM_REMAINDER,
                                  .low = is_quotient ? floor_divide(dividend->low, divisor) : 0,
                                  .high = is_quotient ? floor_divide(dividend->high, divisor) : divisor - 1,
                                  .dependencies = dividend->dependencies,
                                  .dividend = dividend,
                                  .divisor = divisor});
    pair_map_set(pool->arena, &pool->atoms, dividend, key, (void *)known);
    return known;
}

static const Index *divide_rest(IndexPool *pool, const Index *rest, int64_t divisor) {
    if (is_below(rest, divisor))
        return index_constant(pool, 0);
    Division division;
    int64_t factor = find_factor(pool, rest, divisor, &division);
    if (factor > 1)
        return index_divide(pool, division.whole, divisor / factor);
    const Atom *atom = rest->terms[0].atom;
    if (rest->term_count == 1 && rest->terms[0].coefficient == 1) {
        if (atom->kind == ATOM_QUOTIENT)
            return index_divide(pool, index_affine(pool, atom->dividend, 1, rest->constant * atom->divisor),
                                atom->divisor * divisor);
        if (atom->kind == ATOM_REMAINDER && !rest->constant && atom->divisor % divisor == 0)
            return index_remainder(pool, index_divide(pool, atom->dividend, divisor),
                                   atom->divisor / divisor);
    }
    return division_atom(pool, true, rest, divisor);
}

const Index *index_divide(IndexPool *pool, const Index *index, int64_t divisor) {
    if (divisor == 1)
        return index;
    Division division = separate(pool, index, divisor);
    return index_add(pool, division.whole, divide_rest(pool, division.rest, divisor), 1);
}

const Index *index_remainder(IndexPool *pool, const Index *index, int64_t divisor) {
    const Index *rest = separate(pool, index, divisor).rest;
    if (is_below(rest, divisor))
        return rest;
    Division division;
    int64_t factor = find_factor(pool, rest, divisor, &division);
    if (factor > 1)
        return index_add(pool, division.rest, index_remainder(pool, division.whole, divisor / factor),
                         factor);
    const Atom *atom = rest->terms[0].atom;
    if (rest->term_count == 1 && rest->terms[0].coefficient == 1 && !rest->constant &&
        atom->kind == ATOM_REMAINDER && atom->divisor % divisor == 0)
        return index_remainder(pool, atom->dividend, divisor);
    return division_atom(pool, false, rest, divisor);
}

static bool holds_terms(const Index *sum, const Index *part, int64_t scale) {
    int found = 0;
    for (int at = 0; at < sum->term_count && found < part->term_count; at++)
        found += sum->terms[at].atom == part->terms[found].atom &&
                 sum->terms[at].coefficient == part->terms[found].coefficient * scale;
    return found && found == part->term_count;
}

// Rewrites one term x % d of the sum together with the digits above it: x / d, or (x / d) % m.
static const Index *join_digits(IndexPool *pool, const Index *sum, Term low) {
    const Index *dividend = low.atom->dividend, *joined = dividend;
    int64_t divisor = low.atom->divisor, scale = low.coefficient * divisor;
    const Index *quotient = index_divide(pool, dividend, divisor), *high = quotient;
    for (int at = 0; !holds_terms(sum, high, scale); at++) {
        if (at == sum->term_count)
            return NULL;
        Term term = sum->terms[at];
        if (term.atom->kind == ATOM_REMAINDER && term.coefficient == scale) {
            high = index_remainder(pool, quotient, term.atom->divisor);
            joined = index_remainder(pool, dividend, divisor * term.atom->divisor);
        }
    }
    sum = index_add(pool, sum, index_of_term(pool, low), -1);
    return index_add(pool, index_add(pool, sum, high, -scale), joined, low.coefficient);
}

// Undoes index_unflatten wherever neighbouring coordinates have met again.
static const Index *join_all_digits(IndexPool *pool, const Index *sum) {
    for (int at = 0, joins = 0; at < sum->term_count && joins < MAX_RANK; at++) {
        const Index *joined =
            sum->terms[at].atom->kind == ATOM_REMAINDER ? join_digits(pool, sum, sum->terms[at]) : NULL;
        if (joined) {
            sum = joined;
            at = -1;
            joins++;
        }
    }
    return sum;
}

const Index *index_flatten(IndexPool *pool, const Index *const *coordinates, Integers sizes) {
    if (!sizes.count)
        return index_constant(pool, 0);
    const Index *offset = coordinates[0];
    for (int at = 1; at < sizes.count; at++)
        if (sizes.values[at] != 1)
            offset = join_all_digits(pool, index_add(pool, coordinates[at], offset, sizes.values[at]));
    return offset;
}

void index_unflatten(IndexPool *pool, const Index *offset, Integers sizes, const Index **coordinates) {
    int leading = 0; // It takes all that is left, so that an offset out of range stays linear.
    while (leading < sizes.count - 1 && sizes.values[leading] == 1)
        coordinates[leading++] = index_constant(pool, 0);
    for (int at = sizes.count - 1; at > leading; at--) {
        coordinates[at] = index_remainder(pool, offset, sizes.values[at]);
        offset = index_divide(pool, offset, sizes.values[at]);
    }
    if (sizes.count)
        coordinates[leading] = offset;
}

static bool points_match(const void *entry, const void *key) {
    const Point *left = entry, *right = key;
    return left->rank == right->rank &&
           memcmp((const void *)left->coordinates, (const void *)right->coordinates,
                  (size_t)left->rank * sizeof(Index *)) == 0;
}

const Point *point_of(IndexPool *pool, Shape shape, const Index *const *coordinates) {
    const Index *zero = index_constant(pool, 0);
    size_t mark = pool->arena->used, bytes = (size_t)shape.rank * sizeof(Index *);
    Point *point = arena_allocate(pool->arena, sizeof(Point) + bytes);
    point->rank = shape.rank;
    for (int at = 0; at < shape.rank; at++) {
        point->coordinates[at] = shape.sizes[at] == 1 ? zero : coordinates[at];
        point->dependencies |= point->coordinates[at]->dependencies;
    }
    uint64_t hash = hash_bytes(0, (const void *)point->coordinates, bytes);
    const Point *known = table_find(&pool->points, hash, points_match, point);
    if (known) {
        arena_rewind(pool->arena, mark);
        return known;
    }
    table_insert(pool->arena, &pool->points, hash, point);
    return point;
}

const Point *point_at_offset(IndexPool *pool, Shape shape, const Index *offset) {
    const Index *coordinates[MAX_RANK] = {0};
    index_unflatten(pool, offset, shape_sizes(shape), coordinates);
    return point_of(pool, shape, coordinates);
}

const Index *point_offset(IndexPool *pool, Shape shape, const Point *point) {
    return index_flatten(pool, point->coordinates, shape_sizes(shape));
}
