/* One connection's worth of applying one partition. It starts from the target's checkpoint, and after any failure it
 * is thrown away whole: starting another is the only way to recover, so there is one path to get right. */
#pragma once
#include "apply/apply.h"
#include "apply/session/search.h"
#include "apply/state.h"

typedef struct session session;

/* Goes on from the checkpoint, and creates the tables that are missing. Borrows the target, the owner and the search.
 */
session *session_open(const struct apply_settings *settings, struct target *handle, const struct state_owner *owner,
                      struct bytes saved, const struct search *search, struct error *err);
void session_close(session *work); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(session, session_close)

const struct checkpoint *session_checkpoint(const session *work); /* as it will be at the next commit */
int64_t session_committed_offset(session *work);
/* Whether it has committed, or been idle with a sound connection. */
bool session_has_proved_well(session *work);
size_t session_open_units(const session *work);

bool session_take(session *work, const struct queue_record *record, struct error *err);

/* Starts a commit if there is reason to and the target is free. `starved`: no message is waiting. */
bool session_tend(session *work, bool starved, struct error *err);
/* Whether, under a backlog, to let the batch fill before tending. */
bool session_should_gather(const session *work);
/* Whether a commit is under way or waits to start. */
bool session_is_busy(session *work);
/* Commits all that was taken, and waits for it. */
bool session_finish(session *work, struct error *err);

/* After a failure: the changes that it may lie in. */
struct stretch session_suspects(const session *work);

/* How many commits of another stream its recycled changes wait for. */
size_t session_awaited_commits(const session *work);
/* Looks for those in the uow topic, and applies the changes whose commits are there. */
bool session_read_commits(session *work, queue *handle, struct error *err);

/* Applies a slice of a spill, if a mapping is catching up and it is that one's turn. */
bool session_catch_up(session *work, queue *handle, bool starved, struct error *err);
bool session_is_catching_up(const session *work);
