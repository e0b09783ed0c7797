/* The RBAs or RRNs of an unload's records, from a text file with one number on each line. */
#pragma once
#include <stdint.h>

#include "base/error.h"

typedef struct address_file address_file;
address_file *address_file_open(const char *path, struct error *err);
void address_file_close(address_file *file); /* accepts NULL */

/* Both fail with ERROR_DATA: if the line is no number or there is none, and if a line is left over. */
bool address_file_next(address_file *file, uint64_t *address, struct error *err);
bool address_file_end(address_file *file, struct error *err);
