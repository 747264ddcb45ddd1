/* Chunks that double in size, so that a handle is checked against few ranges. */
#include "sim/handles.h"

enum { FIRST_CHUNK_OBJECTS = 64, RESTING_OBJECTS = 1024 };

static size_t objects_in(size_t chunk)
{
    return (size_t)FIRST_CHUNK_OBJECTS << chunk;
}

static struct handle *take_unused(struct handles *handles)
{
    if (!handles->chunk_count || handles->used_of_last == objects_in(handles->chunk_count - 1)) {
        if (handles->chunk_count == COUNT_OF(handles->chunks))
            die("too many handles");
        handles->chunks[handles->chunk_count] =
            must_zeroed(objects_in(handles->chunk_count) * handles->object_bytes);
        handles->chunk_count++;
        handles->used_of_last = 0;
    }
    char *chunk = handles->chunks[handles->chunk_count - 1];
    return (struct handle *)(chunk + handles->used_of_last++ * handles->object_bytes);
}

void *handle_new(struct handles *handles)
{
    struct handle *made = handles->first_free;
    if (handles->free_count > (handles->reuse_at_once ? 0 : RESTING_OBJECTS)) {
        handles->first_free = made->next_free;
        handles->free_count--;
        memset(made + 1, 0, handles->object_bytes - sizeof *made);
    } else {
        made = take_unused(handles);
    }
    made->newer = NULL;
    made->older = handles->newest_live;
    if (made->older)
        made->older->newer = made;
    handles->newest_live = made;
    made->live = true;
    return made;
}

void handle_free(struct handles *handles, void *object)
{
    struct handle *dead = object;
    dead->live = false;
    *(dead->newer ? &dead->newer->older : &handles->newest_live) = dead->older;
    if (dead->older)
        dead->older->newer = dead->newer;
    if (handles->reuse_at_once || !handles->free_count) {
        dead->next_free = handles->first_free;
        handles->first_free = dead;
    } else {
        dead->next_free = NULL;
        handles->last_free->next_free = dead;
    }
    handles->last_free = dead;
    handles->free_count++;
}

void *handle_exists(struct handles *handles, const void *address)
{
    for (size_t i = 0; i < COUNT_OF(handles->chunks); i++) {
        char *chunk = handles->chunks[i];
        if (!chunk)
            break;
        uintptr_t offset = (uintptr_t)address - (uintptr_t)chunk;
        if (offset < objects_in(i) * handles->object_bytes)
            return offset % handles->object_bytes ? NULL : chunk + offset;
    }
    return NULL;
}

void *handle_find(struct handles *handles, const void *address)
{
    struct handle *found = handle_exists(handles, address);
    return found && found->live ? found : NULL;
}

void handles_visit(struct handles *handles, void (*visit)(void *object, void *argument), void *argument)
{
    for (struct handle *object = handles->newest_live, *older; object; object = older) {
        older = object->older;
        visit(object, argument);
    }
}
