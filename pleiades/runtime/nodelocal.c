#include "nodelocal.h"

/* The running nodecut's references. Two that name one variable on one mote share the first's copy. */
static struct {
    uint8_t *value;
    uint8_t first;
    bool is_fetched, is_written;
} copies[PL_REFERENCES];
static uint8_t buffer[PL_BUFFER_BYTES];

/* Whose writes each entry of pl_undos can take back. A commit needs no message: the next writer replaces the entry. */
static struct iteration_id writers[PL_UNDOS];

pl_node pl_owner(const struct thread *thread, const __flash struct pl_reference *reference)
{
    pl_node node = thread->slot->frame[reference->node_offset];
    return node <= PL_MOTES ? node : 0;
}

static void *current_value(const __flash struct pl_nodelocal *variable)
{
    if (variable->source == PL_CLOCK)
        *(uint32_t *)variable->address = pl_milliseconds();
    else if (variable->source < PL_MEMORY)
        *(uint16_t *)variable->address = pl_sample(variable->source);
    return variable->address;
}

static void prepare_undo(const struct lineage *writer, uint8_t variable)
{
    for (uint8_t i = 0; i < PL_UNDOS; i++) {
        const __flash struct pl_undo *undo = &pl_undos[i];
        if (undo->variable != variable || undo->module != writer->module || undo->level > writer->level)
            continue;
        if (!ARE_EQUAL(writers[i], writer->iterations[undo->level - 1])) {
            writers[i] = writer->iterations[undo->level - 1];
            memcpy(undo->value, pl_nodelocals[variable].address, pl_nodelocals[variable].size);
        }
    }
}

void pl_undo(const struct cancellation *cancellation)
{
    for (uint8_t i = 0; i < PL_UNDOS; i++) {
        if (!pl_cancels(cancellation, &writers[i]))
            continue;
        const __flash struct pl_undo *undo = &pl_undos[i];
        memcpy(pl_nodelocals[undo->variable].address, undo->value, pl_nodelocals[undo->variable].size);
        /* The entries of deeper levels hold values that are now undone as well. */
        for (uint8_t j = 0; j < PL_UNDOS; j++)
            if (pl_undos[j].variable == undo->variable && pl_undos[j].module == undo->module &&
                pl_undos[j].level >= undo->level)
                writers[j].node = 0;
    }
}

static uint8_t at_most(uint16_t count, uint8_t limit) { return count < limit ? count : limit; }

static enum status read_remote(const struct thread *thread, pl_node owner, uint8_t variable, uint8_t *value)
{
    enum status status = OK;
    for (uint16_t offset = 0, size = pl_nodelocals[variable].size; offset < size && status == OK;) {
        pl_begin(READ);
        pl_put_lineage(&thread->lineage);
        pl_put_byte(variable);
        PUT(offset);
        status = pl_call(owner);
        memcpy(value + offset, ANSWER, at_most(size - offset, ANSWER_BYTES));
        offset += ANSWER_BYTES;
    }
    return status;
}

enum status pl_handle_read(void)
{
    /* A cancelled thread would see its own writes undone. */
    struct lineage reader;
    pl_take_lineage(&reader);
    if (pl_is_cancelled(&reader))
        return STALE;
    const __flash struct pl_nodelocal *variable = &pl_nodelocals[pl_take_byte()];
    uint16_t offset;
    TAKE(offset);
    pl_answer((uint8_t *)current_value(variable) + offset, at_most(variable->size - offset, ANSWER_BYTES));
    return OK;
}

static enum status write_remote(const struct thread *thread, pl_node owner, uint8_t variable, const uint8_t *value)
{
    enum status status = OK;
    for (uint16_t offset = 0, size = pl_nodelocals[variable].size; offset < size && status == OK;) {
        pl_begin(WRITE);
        pl_put_lineage(&thread->lineage);
        pl_put_byte(variable);
        PUT(offset);
        uint8_t count = at_most(size - offset, DATA_BYTES - pl_message_length());
        pl_put(value + offset, count);
        offset += count;
        if (pl_nodelocals[variable].source == PL_UNRELIABLE)
            pl_post(owner);
        else
            status = pl_call(owner);
    }
    return status;
}

enum status pl_handle_write(void)
{
    struct lineage writer;
    pl_take_lineage(&writer);
    if (pl_is_cancelled(&writer))
        return STALE;
    uint8_t variable = pl_take_byte();
    uint16_t offset;
    TAKE(offset);
    prepare_undo(&writer, variable);
    pl_take((uint8_t *)pl_nodelocals[variable].address + offset, pl_bytes_left());
    return OK;
}

void pl_fetch(struct thread *thread)
{
    const __flash struct pl_reference *references = NODECUT(thread)->references;
    uint8_t *unused = buffer;
    for (uint8_t i = 0; i < NODECUT(thread)->reference_count; i++) {
        const __flash struct pl_nodelocal *variable = &pl_nodelocals[references[i].variable];
        pl_node owner = pl_owner(thread, &references[i]);
        uint8_t first = 0;
        while (references[first].variable != references[i].variable || pl_owner(thread, &references[first]) != owner)
            first++;
        copies[i].first = first;
        copies[i].is_fetched = copies[i].is_written = false;
        copies[i].value = !owner ? NULL : owner == pl_self ? current_value(variable) : unused;
        unused += variable->size;
        if (!owner || owner == pl_self || !(references[i].mode & PL_READ) || copies[first].is_fetched)
            continue;
        copies[first].is_fetched = true;
        enum status status = read_remote(thread, owner, references[i].variable, copies[first].value);
        thread->is_cancelled |= status == STALE;
        if (status == OK)
            continue;
        if (variable->fallback)
            memcpy(copies[first].value, variable->fallback, variable->size);
        else
            copies[first].value = NULL;
    }
}

void *pl_value(const struct thread *thread, uint8_t reference, bool will_write)
{
    uint8_t first = copies[reference].first, variable = NODECUT(thread)->references[first].variable;
    if (will_write && !copies[first].is_written) {
        copies[first].is_written = true;
        if (copies[first].value == pl_nodelocals[variable].address)
            prepare_undo(&thread->lineage, variable);
    }
    return copies[first].value;
}

const __flash struct pl_reference *pl_write_back(struct thread *thread)
{
    for (uint8_t i = 0; i < NODECUT(thread)->reference_count; i++) {
        const __flash struct pl_reference *reference = &NODECUT(thread)->references[i];
        pl_node owner = pl_owner(thread, reference);
        if (!copies[i].is_written || owner == pl_self)
            continue;
        enum status status = write_remote(thread, owner, reference->variable, copies[i].value);
        thread->is_cancelled |= status == STALE;
        if (status == DEAD && !pl_nodelocals[reference->variable].fallback)
            return reference;
    }
    return NULL;
}
