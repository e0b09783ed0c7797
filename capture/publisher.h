/* The one writer of an origin's messages in a CDC topic. It numbers them, places them, and drops those that the topic
 * already has, so a source may be read again from any restart point. */
#pragma once
#include "capture/published.h"
#include "queue/queue.h"
#include "queue/raise.h"

typedef struct publisher publisher;

/* Creates the topic if need be, takes it over from any other writer of `origin`, and recovers what it holds. */
publisher *publisher_open(queue *handle, const char *topic, int partitions, const char *origin,
                          enum retention retention, struct error *err);
/* For capture/raise.c: takes over from capture on a topic that has been widened to `partitions`. `*before` is the count
 * in its last restart point. */
publisher *publisher_open_wider(queue *handle, const char *topic, int partitions, int *before, struct error *err);
void publisher_close(publisher *out); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(publisher, publisher_close)

const struct published *publisher_state(const publisher *out);
int64_t publisher_epoch(const publisher *out);

struct publish_counts {
    int64_t changes, commits, rollbacks;
};
/* What this process has published. */
struct publish_counts publisher_counts(const publisher *out);

/* Takes a change or a marker as source_next gives it. */
bool publisher_put(publisher *out, struct message *message, struct error *err);
/* Records a loss in every partition. `sources` lists what it touches, or is NULL for everything. */
bool publisher_put_gap(publisher *out, const char *what, json_t *sources, struct error *err);

bool publisher_put_heartbeat(publisher *out, struct bytes text, struct error *err);
/* Writes the note to each partition that lacks it. */
bool publisher_put_raise(publisher *out, struct raise raise, struct error *err);
/* Writes a restart point with the plan of a raise, or with NULL, one that ends it. In between, all that is put is
 * published, and no other writer starts. */
bool publisher_set_raise(publisher *out, json_t *plan, struct error *err);
/* Fails if the topic has gained partitions. */
bool publisher_check_partitions(publisher *out, struct error *err);

/* The logs have been read up to this order time, which the next heartbeat will tell. */
void publisher_pass_time(publisher *out, int64_t time);

bool publisher_send(publisher *out, struct error *err);

/* Each of these makes all durable, and fails if another capture has taken over. The second also checks the
 * partitions. */
bool publisher_flush(publisher *out, struct error *err);
/* `reader` comes back as publisher_state()->reader after a restart. A diff gives NULL, and passes capture's on. */
bool publisher_restart_point(publisher *out, json_t *reader, struct error *err);
