/* One table of options for C, Python, the command line, FOREBAY_CONF and the reference page. */
#ifndef FOREBAY_BASE_OPTIONS_H
#define FOREBAY_BASE_OPTIONS_H

#include "base/base.h"

#include <forebay/forebay.h>
#include <linux/limits.h>

/* A size as typed: bytes, a percentage of some whole, or neither ("none", "auto" or not given). */
struct option_size {
    enum { SIZE_UNSET, SIZE_BYTES, SIZE_PERCENT } unit;
    uint64_t bytes;
    double percent;
};

enum fence_policy { FENCE_AUTO, FENCE_CONTEXT, FENCE_NEVER };
enum context_choice { CONTEXT_PRIMARY, CONTEXT_CURRENT };
enum preload_mode { MODE_SAFE, MODE_FAST };

#define PEERS_ALL UINT64_MAX
#define PEERS_AUTO (UINT64_MAX - 1)

#define STACKS_AUTO 0
#define STACKS_ON (UINT64_MAX - 1)
#define STACKS_OFF UINT64_MAX

struct options {
    int device;                           /* default FOREBAY_CURRENT_DEVICE: the current context's, or 0 */
    int context;                          /* enum context_choice */
    int backing;                          /* forebay_backing */
    struct option_size initial;           /* mapped at creation; % of the device's total */
    struct option_size limit;             /* hard; % of the device's total; 0 is refused */
    struct option_size overflow;          /* host memory for what the device cannot serve; % of the host's */
    uint64_t wait;                        /* in nanoseconds, for other threads to free; 0 for none */
    struct option_size headroom;          /* growth past the peak of live bytes; % of that peak */
    struct option_size release_threshold; /* free bytes kept mapped; % of the device's total */
    struct option_size page_size;         /* a power of two from 2 MiB to 1 GiB */
    int fence;                            /* enum fence_policy */
    bool checks;                          /* default on */
    uint64_t peers;                       /* bit n: device n may reach the memory; or a PEERS_ value */
    bool exportable;                      /* pages can be exported as POSIX file descriptors */
    bool rdma;                            /* pages are GPUDirect RDMA capable */
    bool decompress;                      /* pages serve the hardware decompressor */
    uint64_t fail_nth;                    /* refuse the nth allocation from now; 0 for none */
    bool debug;
    uint64_t stacks;      /* the bytes from one sample to the next, or a STACKS_ value */
    char trace[PATH_MAX]; /* this and the next are a path, or empty */
    char oom_dump[PATH_MAX];
    /* Read by the preload library alone. */
    int mode; /* enum preload_mode */
    struct option_size cache_limit;
    bool summary;
    bool is_overflow; /* These are the options of another pool's overflow. No text can set it. */
};

struct option_info {
    const char *name;
    const char *values;
    const char *default_value;
    const char *help;
    bool changeable; /* by forebay_pool_configure */
};

/* The table's rows, then NULL. */
const struct option_info *options_info(size_t index);

void options_default(struct options *options);
/* Applies text, which may be NULL, over options. On failure options is unchanged. */
forebay_status options_parse(struct options *options, const char *text);
/* The same, refusing options that a running pool cannot change. */
forebay_status options_parse_changes(struct options *options, const char *text);
/* The defaults, then FOREBAY_CONF, then text. A message says which of the two was wrong. */
forebay_status options_load(struct options *options, const char *text);
/* Writes every option as text that options_parse reads back, as snprintf does. */
size_t options_format(const struct options *options, char *text, size_t capacity);

/* The same for a trace: without the paths and the defaults, and with each share of the device or the host in
 * bytes, since whoever reads it may have another machine. */
size_t options_format_for_trace(const struct options *options, uint64_t device_bytes, uint64_t host_bytes,
                                char *text, size_t capacity);
/* Room for the text of options_format. Each quote in a path is doubled. */
enum { OPTIONS_TEXT_BYTES = 5 * PATH_MAX };

/* What option stacks comes to on a device of that size; 0 if no stack is sampled. */
uint64_t options_sample_bytes(const struct options *options, uint64_t device_bytes);

static inline bool options_overflow(const struct options *options)
{
    return options->overflow.bytes || options->overflow.percent > 0;
}

/* Whether an option asks for a property that mapped pages can have and cuMemAlloc's memory cannot. */
static inline bool options_need_pages(const struct options *options)
{
    return options->exportable || options->rdma;
}

uint64_t option_size_bytes(struct option_size size, uint64_t whole_bytes, uint64_t unset_bytes);

/* "1.50 GiB", for messages: size_text(bytes).text */
struct size_text {
    char text[24];
};
struct size_text size_text(uint64_t bytes);
/* "1500ms", exactly, in the largest unit that allows. */
struct size_text duration_text(uint64_t duration_ns);

#endif
