/* forebay doctor: says what the pool would find on this machine, and what each absence means. */
#include "base/host.h"
#include "base/options.h"
#include "cli/commands.h"
#include "driver/driver.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: forebay doctor\n\n"
    "Reports the driver, the devices and their abilities, the host allocator and the options in force,\n"
    "then tries a pool. It exits with 1 if FOREBAY_CONF is wrong or that pool fails. Having no GPU is a\n"
    "finding, and not a failure.\n";

static const struct ability {
    const char *name;
    CUdevice_attribute attribute;
    const char *absence;
} abilities[] = {
    {"virtual memory", CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
     "pools fall back to backing=plain, whose pages cannot move, so fragmentation can cause a refusal"},
    {"exportable pages", CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
     "exportable=on cannot be used; backing=plain still shares blocks by legacy IPC"},
    {"RDMA pages", CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, "rdma=on cannot be used"},
    {"managed memory", CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, "backing=managed cannot be used"},
};

__attribute__((format(printf, 2, 3))) static void finding(const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%-20s", subject);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "not set";
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

static void report_device(int number)
{
    CUdevice device = 0;
    char subject[24];
    char name[256];
    size_t total_bytes = 0;
    snprintf(subject, sizeof subject, "device %d", number);
    if (DRIVER(cuDeviceGet, &device, number) || DRIVER(cuDeviceGetName, name, sizeof name, device) ||
        DRIVER(cuDeviceTotalMem, &total_bytes, device)) {
        finding(subject, "cannot be read: %s", forebay_last_error());
        return;
    }
    finding(subject, "%s, %s, compute capability %d.%d", name, size_text(total_bytes).text,
            attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    for (size_t i = 0; i < COUNT_OF(abilities); i++) {
        snprintf(subject, sizeof subject, "  %s", abilities[i].name);
        if (attribute_of(device, abilities[i].attribute))
            finding(subject, "yes");
        else
            finding(subject, "no: %s", abilities[i].absence);
    }
}

static bool report_driver(void)
{
    Dl_info library = {0};
    int count = 0;
    finding("FOREBAY_DRIVER", "%s", variable("FOREBAY_DRIVER"));
    if (driver_load() || DRIVER(cuDeviceGetCount, &count)) {
        finding("driver", "none: %s", forebay_last_error());
        finding("devices", "none: forebay_pool_create fails with FOREBAY_E_NO_DEVICE. `forebay demo --sim`,");
        finding("", "`forebay replay --sim` and `forebay report` need no GPU");
        finding("virtual memory",
                "unknown without a device; it lets pages move, which defeats fragmentation");
        finding("context fence", "unknown without a driver; it reaches the memory of destroyed streams");
        return false;
    }
    dladdr(dlsym(driver.library, "cuGetProcAddress_v2"), &library);
    finding("driver", "%sCUDA %d.%d, %s", driver.simulated ? "simulated, not a GPU: " : "",
            driver.version / 1000, driver.version % 1000 / 10,
            library.dli_fname ? library.dli_fname : "from an unknown file");
    finding(
        "context fence", "%s",
        driver.cuCtxRecordEvent
            ? "yes"
            : "no: before CUDA 12.5 the pool synchronises the context in its place, which blocks the host");
    for (int number = 0; number < count; number++)
        report_device(number);
    return true;
}

static void report_jemalloc(void)
{
    if (strcmp(host_allocator_name(), "libc") == 0)
        finding("jemalloc", "no: the pool's records come from libc's malloc. Device memory is not affected");
    else
        finding("jemalloc", "yes: the pool's records are in a private arena of %s", host_allocator_name());
}

static bool report_options(void)
{
    struct options options;
    char formatted[3 * sizeof options.trace];
    finding("FOREBAY_CONF", "%s", variable("FOREBAY_CONF"));
    if (options_load(&options, NULL)) {
        finding("options in force", "none, so no pool can be made: %s", forebay_last_error());
        return false;
    }
    options_format(&options, formatted, sizeof formatted);
    finding("options in force", "%s", formatted);
    return true;
}

/* The trial must not overwrite the user's trace, fail on purpose, or fill a GPU that a job is using. */
static bool report_trial(void)
{
    forebay_pool *pool = NULL;
    void *block = NULL;
    unsigned char written = 0xA5;
    unsigned char read = 0;
    bool failed = forebay_pool_create("trace=none,fail_nth=none,initial=none", &pool) ||
                  forebay_alloc(pool, 1, FOREBAY_STREAM_PER_THREAD, &block) ||
                  forebay_fill(block, written, 1, FOREBAY_STREAM_PER_THREAD) ||
                  forebay_copy_sync(&read, block, 1, FOREBAY_STREAM_PER_THREAD) ||
                  forebay_free(pool, block, FOREBAY_STREAM_PER_THREAD) || forebay_pool_destroy(pool);
    if (failed)
        finding("trial pool", "failed: %s", forebay_last_error());
    else if (read != written)
        finding("trial pool", "failed: wrote %#x and read back %#x", written, read);
    else
        finding("trial pool", "works: a block was allocated, written, read back and freed");
    return !failed && read == written;
}

int command_doctor(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0)
        return usage_error("doctor", "unexpected '%s'", argv[1]);
    if (argc > 1) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    finding("forebay", "%s", forebay_version());
    bool has_device = report_driver();
    report_jemalloc();
    return report_options() && (!has_device || report_trial()) ? EXIT_SUCCESS : EXIT_FAILURE;
}
