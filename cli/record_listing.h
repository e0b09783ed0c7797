/* A record's bytes beside its layout. */
#pragma once
#include "schema/mapping.h"

/* Prints a line for each field of the first definitions, and marks those at or around the field named `fault`. */
void record_listing_print(const struct mapping *mapping, struct bytes record, const char *fault);
