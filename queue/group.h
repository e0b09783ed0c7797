/* A Kafka consumer group that reads nothing: it shares out a topic's partitions, and shows Kafka's lag tools how far
 * they have got. Nothing is resumed from it, and no failure of it is more than a warning. One thread uses it. */
#pragma once
#include "queue/queue.h"

#define NO_OFFSET (-1)

struct group_request {
    const char *name;
    /* Stands for where the messages go. Members with different tags never share a group: if NAME has another's, the
     * group is NAME.TAG. */
    const char *tag;
    const char *topic;
    int partitions;
};

typedef struct queue_group queue_group;
/* Borrows `handle`, which must be Kafka's, and the request's texts. Does not join. */
queue_group *queue_group_open(queue *handle, struct group_request request, struct error *err);
void queue_group_close(queue_group *group); /* accepts NULL; leaves the group */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(queue_group, queue_group_close)

/* Whether, when it was opened, it had no members but processes of this host that have ended. */
bool queue_group_was_deserted(const queue_group *group);

bool queue_group_join(queue_group *group, struct error *err);

enum group_news {
    GROUP_NO_NEWS,
    GROUP_REVOKED,  /* a rebalance has begun, or the membership is lost */
    GROUP_ASSIGNED, /* `assigned` now says for each partition whether it is this member's */
};
/* Never waits for a rebalance. A member must call it every few seconds. */
enum group_news queue_group_poll(queue_group *group, bool *assigned);

/* In these, `offsets` has the next offset of each partition, or NO_OFFSET. */

/* Starts a commit of those that are news, unless one is under way or this member awaits its assignment. */
void queue_group_show(queue_group *group, const int64_t *offsets);
/* The last commit, which it waits for. A non-member's gets through even while the group has members. */
void queue_group_show_finally(queue_group *group, const int64_t *offsets);
/* What the group shows now. False if the brokers do not tell. */
bool queue_group_read(queue_group *group, int64_t *offsets);
