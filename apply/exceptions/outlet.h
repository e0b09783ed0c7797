/* The way to a pipeline's exception topic. It connects when it is first needed. */
#pragma once
#include "apply/apply.h"

typedef struct outlet outlet;
outlet *outlet_new(const struct apply_settings *settings, int partition);
void outlet_free(outlet *out);

/* Publishes exception messages, given as a run of Avro bytes, and returns once they are durable. */
bool outlet_publish(outlet *out, struct bytes messages, struct error *err);
