/* Any text is refused with a message and no change, or gives options that survive being written and read. */
#include "base/options.h"

#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

enum { TEXT_BYTES = 4 * sizeof(struct options) };

static void format(const struct options *options, char text[TEXT_BYTES])
{
    REQUIRE(options_format(options, text, TEXT_BYTES) < TEXT_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct options parsed;
    static struct options again;
    static char parsed_text[TEXT_BYTES];
    static char again_text[TEXT_BYTES];
    char *text = strndup((const char *)data, size);
    options_default(&parsed);
    options_default(&again);
    forebay_status status = options_parse(&parsed, text);
    format(&parsed, parsed_text);
    if (status == FOREBAY_OK)
        REQUIRE(options_parse(&again, parsed_text) == FOREBAY_OK);
    else
        REQUIRE(status == FOREBAY_E_BAD_OPTION && *forebay_last_error());
    format(&again, again_text);
    REQUIRE(strcmp(parsed_text, again_text) == 0);
    free(text);
    return 0;
}
