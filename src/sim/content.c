/* What memory holds. A fill is kept as a range and a pattern, so filling, copying and checking gibibytes is
 * cheap. Only bytes that come from the host, or that the host can see, take host memory. */
#include "sim/memory.h"

#include <sys/mman.h>

enum { WORD_BYTES = 4, BOUNCE_BYTES = 4096 };

/* What fresh device memory holds. No byte fill gives it. */
#define UNWRITTEN_WORD 0xDEADFA11U

struct filled {
    struct range range;
    struct pattern pattern; /* by offset in the physical memory */
};

/* Bytes that are all of one kind: real, a pattern by address, or not mapped. */
struct piece {
    uint64_t bytes;
    const char *data;
    struct pattern pattern;
};

static uint32_t word_at(struct pattern pattern, uint64_t address)
{
    return pattern.first + pattern.step * (uint32_t)(address / WORD_BYTES);
}

/* The pattern that has at new_address what this one has at address. Both are aligned alike. */
static struct pattern moved(struct pattern pattern, uint64_t address, uint64_t new_address)
{
    pattern.first = word_at(pattern, address) - pattern.step * (uint32_t)(new_address / WORD_BYTES);
    return pattern;
}

static void render(char *out, struct pattern pattern, uint64_t address, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        uint32_t word = word_at(pattern, address + done);
        uint64_t skipped = (address + done) % WORD_BYTES;
        uint64_t part = min_u64(WORD_BYTES - skipped, bytes - done);
        if (part == WORD_BYTES)
            memcpy(out + done, &word, WORD_BYTES);
        else
            memcpy(out + done, (char *)&word + skipped, part);
        done += part;
    }
}

static void erase_patterns(struct physical *physical, uint64_t start, uint64_t end)
{
    ranges_cut(&physical->patterns, start, sizeof(struct filled));
    ranges_cut(&physical->patterns, end, sizeof(struct filled));
    for (struct range *old; (old = ranges_from(&physical->patterns, start)) && old->start < end;) {
        ranges_remove(&physical->patterns, old);
        free(old);
    }
}

static void put_pattern(struct physical *physical, uint64_t start, uint64_t end, struct pattern pattern)
{
    struct filled *filled = ranges_at(&physical->patterns, start);
    if (!filled || filled->range.start != start || filled->range.end != end) {
        erase_patterns(physical, start, end);
        filled = NEW(struct filled);
        filled->range = (struct range){.start = start, .end = end};
        ranges_insert(&physical->patterns, &filled->range);
    }
    filled->pattern = pattern;
}

void content_start(struct physical *physical)
{
    if (!physical->exposed)
        put_pattern(physical, 0, physical->bytes, (struct pattern){UNWRITTEN_WORD, 0});
}

void content_clear(struct physical *physical)
{
    erase_patterns(physical, 0, physical->bytes);
}

static struct piece piece_at(uint64_t address, uint64_t bytes)
{
    const struct mapping *mapping = ranges_at(&mappings, address);
    if (!mapping)
        return (struct piece){bytes, NULL, {UNWRITTEN_WORD, 0}};
    uint64_t offset = address - mapping->range.start;
    bytes = min_u64(bytes, mapping->range.end - address);
    const struct filled *next = ranges_from(&mapping->physical->patterns, offset);
    if (next && next->range.start <= offset)
        return (struct piece){min_u64(bytes, next->range.end - offset), NULL,
                              moved(next->pattern, offset, address)};
    return (struct piece){.bytes = next ? min_u64(bytes, next->range.start - offset) : bytes,
                          .data = mapping->physical->data + offset};
}

static void read_bytes(char *out, uint64_t address, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        struct piece piece = piece_at(address + done, bytes - done);
        if (piece.data)
            memmove(out + done, piece.data, piece.bytes);
        else
            render(out + done, piece.pattern, address + done, piece.bytes);
        done += piece.bytes;
    }
}

static char *real_bytes(struct physical *physical, uint64_t offset, uint64_t bytes)
{
    if (!physical->data)
        physical->data = map_host_bytes(physical->bytes, -1);
    if (!physical->data)
        die("out of host memory");
    erase_patterns(physical, offset, offset + bytes);
    return physical->data + offset;
}

/* The piece's pattern is by the addresses written. */
static void write_piece(uint64_t address, struct piece piece)
{
    for (uint64_t done = 0; done < piece.bytes;) {
        const struct mapping *mapping = ranges_at(&mappings, address + done);
        if (!mapping)
            return;
        struct physical *physical = mapping->physical;
        uint64_t offset = address + done - mapping->range.start;
        uint64_t part = min_u64(piece.bytes - done, mapping->range.end - address - done);
        if (piece.data)
            memmove(real_bytes(physical, offset, part), piece.data + done, part);
        else if (physical->exposed)
            render(physical->data + offset, piece.pattern, address + done, part);
        else
            put_pattern(physical, offset, offset + part, moved(piece.pattern, address + done, offset));
        done += part;
    }
}

static void copy_bytes(uint64_t to, uint64_t from, uint64_t bytes)
{
    char bounce[BOUNCE_BYTES];
    for (uint64_t done = 0; done < bytes;) {
        struct piece piece = piece_at(from + done, bytes - done);
        if (!piece.data && (to - from) % WORD_BYTES) {
            piece.bytes = min_u64(piece.bytes, sizeof bounce);
            render(bounce, piece.pattern, from + done, piece.bytes);
            piece.data = bounce;
        }
        piece.pattern = moved(piece.pattern, from + done, to + done);
        write_piece(to + done, piece);
        done += piece.bytes;
    }
}

/* wanted counts up by one, so it meets a constant at most once in 2^32 words. */
static uint64_t wrong_in_pattern(struct pattern found, struct pattern wanted, uint64_t address,
                                 uint64_t words)
{
    uint32_t gap = word_at(found, address) - word_at(wanted, address);
    if (found.step == wanted.step)
        return gap ? words : 0;
    return gap < words ? words - 1 - ((words - 1 - gap) >> 32) : words;
}

static uint64_t count_wrong(uint64_t address, uint64_t bytes, struct pattern wanted)
{
    uint64_t wrong = 0;
    for (uint64_t end = address + bytes; address < end;) {
        struct piece piece = piece_at(address, end - address);
        uint64_t words = piece.bytes / WORD_BYTES;
        uint32_t word = 0;
        if (!words) { /* this word lies in several pieces */
            read_bytes((char *)&word, address, WORD_BYTES);
            wrong += word != word_at(wanted, address);
            words = 1;
        } else if (!piece.data) {
            wrong += wrong_in_pattern(piece.pattern, wanted, address, words);
        } else {
            for (uint64_t i = 0; i < words; i++) {
                memcpy(&word, piece.data + i * WORD_BYTES, WORD_BYTES);
                wrong += word != word_at(wanted, address + i * WORD_BYTES);
            }
        }
        address += words * WORD_BYTES;
    }
    return wrong;
}

static void run_check(const struct work *work)
{
    uint64_t wrong = count_wrong(work->from, work->bytes, work->pattern);
    uint64_t total = 0;
    if (!wrong)
        return;
    read_bytes((char *)&total, work->counter, sizeof total);
    total += wrong;
    write_piece(work->counter, (struct piece){.bytes = sizeof total, .data = (char *)&total});
}

static void run_copy(const struct work *work)
{
    if (work->to_pageable && work->from_pageable)
        memmove((void *)work->to, (void *)work->from, work->bytes);
    else if (work->to_pageable)
        read_bytes((char *)work->to, work->from, work->bytes);
    else if (work->from_pageable)
        write_piece(work->to, (struct piece){.bytes = work->bytes, .data = (char *)work->from});
    else
        copy_bytes(work->to, work->from, work->bytes);
}

void memory_run(const struct work *work)
{
    if (work->kind == WORK_FILL)
        write_piece(work->to, (struct piece){.bytes = work->bytes, .pattern = work->pattern});
    else if (work->kind == WORK_CHECK)
        run_check(work);
    else if (work->kind == WORK_COPY)
        run_copy(work);
}

void content_expose(const struct mapping *mapping, char *data)
{
    struct physical *physical = mapping->physical;
    for (uint64_t address = mapping->range.start; address < mapping->range.end;) {
        struct piece piece = piece_at(address, mapping->range.end - address);
        if (piece.data || piece.pattern.step || piece.pattern.first != UNWRITTEN_WORD)
            read_bytes(data + (address - mapping->range.start), address, piece.bytes);
        address += piece.bytes;
    }
    content_clear(physical);
    if (physical->data)
        munmap(physical->data, physical->bytes);
    physical->data = data;
    physical->exposed = true;
}
