/* What the target must hold. It takes from a checkpoint only how far each table claims to be, and works out from the
 * workload what the source had at that point: the rows, the open exceptions and the counts. */
#pragma once
#include "apply/spill/spill.h"
#include "workload.h"

/* What a command does if it commits. */
struct intent {
    size_t first, end; /* the tables that it loads, if any */
    int64_t as_of, until;
    bool tells_times; /* if not, the copy is taken to end with the load */
};

void model_begin(void);
void model_end(void);
/* For the target. */
void model_check_commit(void);

/* Along with the target's. */
void model_back_up(void);
/* Whether the backup is from after apply had read from each partition. */
bool model_has_backup(void);
void model_restore(void);

/* No checkpoint may pass this offset, until it is -1 again. */
void model_note_loss(int partition, int64_t offset);

/* Retention has removed what comes before this offset, so a load may take the checkpoint there. */
void model_note_expiry(int partition, int64_t offset);

int64_t model_checkpoint_offset(int partition);
/* The table has the units that ended before this offset. */
int64_t model_applied_offset(size_t table, int partition);
/* Whether retention has removed the next message of some partition. */
bool model_is_overtaken(void);
/* In every partition. */
bool model_is_in_state(size_t table, enum mapping_state state);
/* In any partition. Offline is spilling or parked. */
bool model_is_offline(size_t table);
bool model_needs_load(size_t table);
/* Whether the table has reached the end of every unit that changed it and ended by that time. */
bool model_has_reached(size_t table, int64_t time);
/* Whether a table's next unit has a record that cannot be applied. */
bool model_is_at_flaw(void);
int64_t model_open_exceptions(void);
