#include "cli/record_listing.h"

#include <stdio.h>

#include "schema/mapping_layout.h"

#define BYTES_PER_LINE 16

struct listing {
    struct bytes record;
    const struct item *fault; /* may be NULL */
    size_t shown;             /* the end of the last field printed */
};

static void print_bytes(struct listing *listing, const char *name, const char *type, size_t offset, size_t length,
                        bool at_fault)
{
    size_t end = MIN(offset + length, listing->record.length);
    printf("%c %6zu  %-30s  %-22s  ", at_fault ? '>' : ' ', offset, name, type);
    if (offset >= end)
        puts("(past the record's end)");
    for (size_t at = offset; at < end; at += BYTES_PER_LINE) {
        g_autofree char *hex =
            bytes_to_hex((struct bytes){listing->record.data + at, MIN(end - at, BYTES_PER_LINE)}, BYTES_PER_LINE);
        printf("%*s%s\n", at == offset ? 0 : 66, "", hex);
    }
    listing->shown = MAX(listing->shown, end);
}

static void print_item(struct listing *listing, const struct item *item)
{
    bool at_fault = listing->fault != NULL && item_is_within(listing->fault, item);
    /* Past a table of varying size, a field's place depends on the data. */
    if ((item->redefines != NULL && !at_fault) || item_moves(item))
        return;
    if (item->first_child != NULL && item->occurs_max == 0) {
        for (const struct item *child = item->first_child; child != NULL; child = child->next_sibling)
            print_item(listing, child);
        return;
    }
    g_autofree char *type = item_describe_type(item);
    g_autofree char *whole_type =
        item->occurs_max > 0 ? g_strdup_printf("%s OCCURS %zu", type, item->occurs_max) : g_strdup(type);
    print_bytes(listing, item_name(item), whole_type, item->offset, item_extent(item), at_fault);
}

void record_listing_print(const struct mapping *mapping, struct bytes record, const char *fault)
{
    const struct layout *fields = mapping_layout(mapping);
    struct error ignored;
    struct listing listing = {record, *fault != '\0' ? layout_find(fields, fault, &ignored) : NULL, 0};
    printf("  %6s  %-30s  %-22s  %s\n", "offset", "field", "type", "bytes");
    print_item(&listing, fields->root);
    if (listing.shown < record.length)
        print_bytes(&listing, "(the rest)", "", listing.shown, record.length - listing.shown, false);
}
