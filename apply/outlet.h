/* The way from an engine to its exception and spill topics. It connects to each when that is first needed. */
#pragma once
#include "apply/apply.h"
#include "queue/message.h"

/* A message's destination is the mapping whose spill it goes to, or this. */
#define TO_EXCEPTIONS (-1)

/* Adds a message to those that wait for their batch. `encoded` is left holding it. */
void outlet_queue(struct buffer *waiting, int64_t destination, const struct message *message, struct buffer *encoded);

typedef struct outlet outlet;
outlet *outlet_new(const struct apply_settings *settings, int partition);
void outlet_free(outlet *out);

/* Returns once the messages are durable. */
bool outlet_publish(outlet *out, struct bytes waiting, struct error *err);
