/* The Kafka back end's own parts: clients, topics, writing and reading. */
#pragma once
#include <librdkafka/rdkafka.h>

#include "queue/backend.h"

#define KAFKA_REQUEST_MS 10000
#define KAFKA_READ_AHEAD 256

struct kafka_queue {
    struct queue base;
    char *address;
    char **settings;
    rd_kafka_t *consumer; /* also asks for metadata and creates topics */
    int broker_count;
    rd_kafka_queue_t *commit_replies;
    int commits_pending;

    GMutex lock;
    char trouble[512]; /* the last failure that any client's thread logged; under `lock` */
};

struct kafka_writer {
    struct queue_writer base;
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
    int64_t written, delivered;
    rd_kafka_resp_err_t failure; /* of the first delivery that failed */
};

struct kafka_reader {
    struct queue_reader base;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *fetched;
    rd_kafka_message_t *messages[KAFKA_READ_AHEAD];
    size_t count, next;
    struct buffer headers;
};

/* Our safe settings, then the user's. The caller may add callbacks, and passes it to kafka_client_new. */
rd_kafka_conf_t *kafka_client_settings(struct kafka_queue *kafka, rd_kafka_type_t type, const char *group,
                                       struct error *err);
/* Takes `conf`. */
rd_kafka_t *kafka_client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf, struct error *err);
/* Reports "could not ACTION" with the kind that `code` deserves, and what librdkafka last logged. Returns false. */
bool kafka_fail(struct kafka_queue *kafka, rd_kafka_resp_err_t code, struct error *err, const char *action, ...)
    G_GNUC_PRINTF(4, 5);
bool kafka_in_trouble(struct kafka_queue *kafka);

bool kafka_writer_start(struct queue_writer *base, struct error *err);
void kafka_writer_stop(struct queue_writer *base);
bool kafka_write(struct queue_writer *base, int partition, const struct queue_record *record, struct error *err);
bool kafka_flush(struct queue_writer *base, bool wait, struct error *err);

bool kafka_reader_start(struct queue_reader *base, struct error *err);
void kafka_reader_stop(struct queue_reader *base);
enum queue_step kafka_read(struct queue_reader *base, int64_t timeout, struct queue_record *record, struct error *err);
