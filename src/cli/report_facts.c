/* Two passes. The plan picks the threads and streams to name and the steps to sample; the replay then
 * follows the live blocks, and asks the pool for its mapped bytes at those steps alone. */
#include "cli/report_facts.h"

#include "base/error.h"
#include "cli/report_growth.h"

#include <stdlib.h>
#include <string.h>

/* One thread or stream. */
struct member {
    uint64_t live_bytes, peak_live_bytes;
    uint8_t group;
};

struct live_block {
    struct block_fact fact; /* has no line while the slot is empty */
    uint64_t born_step;
    uint32_t member[GROUPINGS];
    bool overflowed;
};

struct column {
    uint64_t highest_bytes, highest_step, last_step;
};

struct gatherer {
    struct log_file *log;
    struct facts *facts;
    struct member *members[GROUPINGS];
    struct live_block *blocks;
    uint64_t wanted_steps[SAMPLES_MOST]; /* rising, with repeats */
    size_t next_wanted;
    struct sample now;
    struct growth growth;
    struct breakdown at_peak;
    bool lacks_memory;
};

static uint64_t time_since_start(const struct log_file *log, const struct trace_step *step, uint64_t last_ns)
{
    return log->timed ? max_u64(last_ns, excess(step->time_ns, log->first_ns)) : 0;
}

/* ---- The plan ---- */

static void plan_members(struct gatherer *self, const struct trace_step *step)
{
    if (step->slot == TRACE_NO_SLOT)
        return;
    struct live_block *block = &self->blocks[step->slot];
    if (step->action == TRACE_ALLOCATE)
        *block = (struct live_block){.member = {step->thread, step->stream}};
    for (int by = 0; by < GROUPINGS; by++) {
        struct member *member = &self->members[by][block->member[by]];
        member->live_bytes += step->action == TRACE_ALLOCATE ? step->bytes : -step->bytes;
        member->peak_live_bytes = max_u64(member->peak_live_bytes, member->live_bytes);
    }
}

static void plan_column(struct column *columns, uint64_t place, uint64_t end, uint64_t step, uint64_t bytes)
{
    struct column *column =
        &columns[min_u64((uint64_t)((double)place / (double)end * CHART_COLUMNS), CHART_COLUMNS - 1)];
    column->last_step = step;
    if (bytes > column->highest_bytes)
        *column = (struct column){bytes, step, step};
}

static int compare_steps(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void name_groups(struct member *members, uint32_t count, struct group *groups)
{
    for (uint32_t i = 0; i < count; i++)
        members[i].group = NAMED_GROUPS;
    for (int group = 0; group < NAMED_GROUPS; group++) {
        struct member *highest = NULL;
        for (struct member *member = members; member < members + count; member++) {
            if (member->group == NAMED_GROUPS &&
                (!highest || member->peak_live_bytes > highest->peak_live_bytes))
                highest = member;
        }
        if (highest)
            highest->group = (uint8_t)group;
    }
    for (uint32_t i = 0; i < count; i++)
        groups[members[i].group].members++;
}

static bool plan(struct gatherer *self)
{
    struct log_file *log = self->log;
    struct trace_steps *steps = log_file_steps(log);
    if (!steps)
        return false;
    struct column columns[2 * CHART_COLUMNS] = {0};
    struct trace_step step;
    uint64_t time_ns = 0;
    uint64_t done = 0;
    for (; done < log->steps && log_file_next(log, steps, &step); done++) {
        if (done % PROGRESS_EVERY_STEPS == 0)
            progress_show("measuring", done, log->steps);
        uint64_t live_bytes = trace_steps_totals(steps)->live_bytes;
        time_ns = time_since_start(log, &step, time_ns);
        plan_members(self, &step);
        self->lacks_memory |= !growth_step(&self->growth, &step, done);
        plan_column(columns, done, log->steps, done, live_bytes);
        if (log->timed)
            plan_column(columns + CHART_COLUMNS, time_ns, log->last_ns - log->first_ns, done, live_bytes);
    }
    progress_clear();
    trace_steps_close(steps);
    self->lacks_memory |= !growth_finish(&self->growth);

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        self->wanted_steps[2 * i] = columns[i].highest_step;
        self->wanted_steps[2 * i + 1] = columns[i].last_step;
    }
    qsort(self->wanted_steps, SAMPLES_MOST, sizeof *self->wanted_steps, compare_steps);
    name_groups(self->members[BY_THREAD], log->totals.threads, self->facts->groups[BY_THREAD]);
    name_groups(self->members[BY_STREAM], log->totals.streams, self->facts->groups[BY_STREAM]);
    return done == log->steps;
}

/* ---- The replay ---- */

static void count_block(struct moment *moment, struct breakdown *breakdown, struct block_fact fact)
{
    breakdown_add(breakdown, fact.tag, fact.bytes);
    moment->blocks++;
    size_t at = LARGEST_BLOCKS;
    for (; at > 0 && (!moment->largest[at - 1].line || moment->largest[at - 1].bytes < fact.bytes); at--) {
        if (at < LARGEST_BLOCKS)
            moment->largest[at] = moment->largest[at - 1];
    }
    if (at < LARGEST_BLOCKS)
        moment->largest[at] = fact;
}

/* Completes the moment, and clears its breakdown. */
static void count_live_blocks(struct gatherer *self, struct moment *moment, struct breakdown *breakdown)
{
    for (uint32_t slot = 0; slot < self->log->totals.slots; slot++) {
        if (self->blocks[slot].fact.line && self->blocks[slot].born_step <= moment->sample.step)
            count_block(moment, breakdown, self->blocks[slot].fact);
    }
    self->lacks_memory |= !breakdown_rank(breakdown, &moment->holders);
    breakdown_clear(breakdown);
}

static struct sample sample_now(const struct gatherer *self, forebay_pool *pool)
{
    forebay_stats stats = {.size = sizeof stats};
    struct sample sample = self->now;
    if (forebay_pool_stats(pool, &stats) == FOREBAY_OK)
        sample.mapped_bytes = stats.mapped_bytes + stats.overflow_mapped_bytes;
    return sample;
}

static struct breakdown new_breakdown(const struct gatherer *self)
{
    return (struct breakdown){.texts = self->log->texts,
                              .sample_bytes = trace_texts_sample_bytes(self->log->texts),
                              .growing = &self->growth.growing};
}

static void note_refusal(struct gatherer *self, struct block_fact asked, bool logged, forebay_pool *pool)
{
    uint64_t index = self->facts->refusal_count++;
    if (index >= REFUSALS_MOST)
        return;
    struct moment *moment = &self->facts->refusals[index];
    *moment = (struct moment){.sample = sample_now(self, pool), .asked = asked, .logged = logged};
    struct breakdown breakdown = new_breakdown(self);
    count_live_blocks(self, moment, &breakdown);
}

static void note_overflow(struct gatherer *self, uint64_t bytes)
{
    struct overflow_facts *overflow = &self->facts->overflow;
    self->now.overflow_bytes += bytes;
    overflow->bytes += bytes;
    overflow->last = self->now;
    if (!overflow->blocks++)
        overflow->first = self->now;
    if (self->now.overflow_bytes > overflow->peak.overflow_bytes)
        overflow->peak = self->now;
}

static void note_allocation(struct gatherer *self, const struct live_block *block)
{
    struct facts *facts = self->facts;
    uint64_t bytes = block->fact.bytes;
    unsigned size_class = log2_floor(power_of_two_ceil(bytes));
    facts->class_counts[size_class]++;
    facts->class_bytes[size_class] += bytes;
    self->now.live_bytes += bytes;
    for (int by = 0; by < GROUPINGS; by++) {
        uint8_t index = self->members[by][block->member[by]].group;
        struct group *group = &facts->groups[by][index];
        self->now.group_bytes[by][index] += bytes;
        group->allocations++;
        group->allocated_bytes += bytes;
        group->peak_live_bytes = max_u64(group->peak_live_bytes, self->now.group_bytes[by][index]);
    }
    if (block->overflowed)
        note_overflow(self, bytes);
    if (self->now.live_bytes > facts->peak.sample.live_bytes) {
        facts->peak.sample = self->now;
        facts->peak.blocks = 0;
        memset(facts->peak.largest, 0, sizeof facts->peak.largest);
        breakdown_clear(&self->at_peak);
    }
}

/* A block is counted into the peak when it goes, since a walk at each new peak would take quadratic time. */
static void note_free(struct gatherer *self, struct live_block *block)
{
    if (!block->fact.line)
        return;
    if (block->born_step <= self->facts->peak.sample.step)
        count_block(&self->facts->peak, &self->at_peak, block->fact);
    self->now.live_bytes -= block->fact.bytes;
    self->now.overflow_bytes -= block->overflowed ? block->fact.bytes : 0;
    for (int by = 0; by < GROUPINGS; by++)
        self->now.group_bytes[by][self->members[by][block->member[by]].group] -= block->fact.bytes;
    block->fact.line = 0;
}

static void after_step(const struct trace_step *step, bool refused, forebay_pool *pool, void *user)
{
    struct gatherer *self = user;
    struct live_block block = {{step->bytes, step->line, step->thread_id, step->handle, step->tag},
                               self->now.step,
                               {step->thread, step->stream},
                               step->overflowed};
    self->now.line = step->line;
    self->now.time_ns = time_since_start(self->log, step, self->now.time_ns);
    for (int by = 0; by < GROUPINGS; by++) {
        struct group *group = &self->facts->groups[by][self->members[by][block.member[by]].group];
        group->thread_id = step->thread_id;
        group->handle = step->handle;
        group->frees += step->action == TRACE_FREE;
    }

    if (step->action == TRACE_FREE) {
        note_free(self, &self->blocks[step->slot]);
    } else if (step->action == TRACE_FAILURE || refused) {
        note_refusal(self, block.fact, !refused, pool);
    } else {
        note_allocation(self, &block);
        if (step->slot != TRACE_NO_SLOT)
            self->blocks[step->slot] = block;
    }

    if (self->next_wanted < SAMPLES_MOST && self->wanted_steps[self->next_wanted] == self->now.step)
        self->facts->samples[self->facts->sample_count++] = sample_now(self, pool);
    while (self->next_wanted < SAMPLES_MOST && self->wanted_steps[self->next_wanted] == self->now.step)
        self->next_wanted++;
    self->now.step++;
}

static forebay_status plan_and_play(struct gatherer *self, const struct options *options)
{
    if (!plan(self))
        return FOREBAY_E_IO;
    struct play_request request = {.options = *options,
                                   .label = "playing",
                                   .runs = 1,
                                   .follows_log = self->facts->follows_log,
                                   .after_step = after_step,
                                   .user = self};
    struct play_refusal first_refusal;
    self->at_peak = new_breakdown(self);
    forebay_status status = play_log(self->log, &request, &self->facts->run, &first_refusal);
    count_live_blocks(self, &self->facts->peak, &self->at_peak);
    return !status && self->lacks_memory ? fail_host_memory() : status;
}

forebay_status gather_facts(struct log_file *log, const struct options *options, struct facts *facts)
{
    struct gatherer self = {.log = log,
                            .facts = facts,
                            .growth = {.texts = log->texts, .last_step = log->last_request},
                            .members = {calloc((size_t)log->totals.threads + 1, sizeof(struct member)),
                                        calloc((size_t)log->totals.streams + 1, sizeof(struct member))},
                            .blocks = calloc((size_t)log->totals.slots + 1, sizeof *self.blocks)};
    bool has_memory = self.members[BY_THREAD] && self.members[BY_STREAM] && self.blocks;
    forebay_status status = has_memory ? plan_and_play(&self, options) : fail_host_memory();
    free(self.members[BY_THREAD]);
    free(self.members[BY_STREAM]);
    free(self.blocks);
    growth_clear(&self.growth);
    return status;
}
