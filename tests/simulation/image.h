/* A record's bytes, in the layouts of the copybooks in files/. */
#pragma once
#include "workload.h"

/* What a reformatting job puts in the new field. */
#define REFORMATTED_TIER 7

/* Two bytes. */
void image_put_packed(uint8_t *at, int number);
/* Fills in the change's images from its values. */
void image_write(struct event *change);
/* What the change wrote, as the source holds it at that time. */
struct bytes image_at(const struct event *change, int64_t time);
/* NULL if the image is not one of the workload's. */
const struct event *image_find_change(struct bytes image);
