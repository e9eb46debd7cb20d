#include "connect/client.h"

#include <pthread.h>
#include <stdio.h>

#include "exec/python/worker.h"

/* Spark's own time-out. A session with a call under way is not idle. */
#define IDLE_NANOS (INT64_C(3600) * 1000 * 1000 * 1000)
enum { MAX_CLIENTS = 10000, MAX_ID_BYTES = 128, MAX_REPORTED_OPERATIONS = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Client *clients; /* The list holds one reference to each. */
static atomic_uint client_count;
static atomic_uint_fast64_t last_number;
static OptionList first_settings;
static bool serves_one_program;

void clients_start(OptionList settings, bool is_private) {
    first_settings = settings;
    serves_one_program = is_private;
}

bool server_is_private(void) {
    return serves_one_program;
}

static void let_go(void *slot) {
    Client *client = *(Client **)slot;
    if (!client) return;
    pthread_mutex_lock(&lock);
    client->last_use_nanos = clock_nanos();
    bool last = --client->references == 0;
    pthread_mutex_unlock(&lock);
    if (!last) return;
    views_clear(&client->frames);
    views_clear(&client->uploads);
    views_clear(&client->levels);
    views_clear(&client->final_plans);
    session_close(client->session);
    python_workers_dismiss(client->number);
    client_count--;
    arena_destroy(client->arena);
}

static Client **new_slot(Arena *holder) {
    Client **slot = arena_new(holder, Client *);
    arena_on_release(holder, let_go, slot);
    return slot;
}

/* The listed client with this id, with a reference added. If there is none, `fresh` is listed, unless it is NULL. */
static Client *find_or_list(const char *id, Client *fresh) {
    pthread_mutex_lock(&lock);
    Client *client = clients;
    while (client && strcmp(client->id, id) != 0) client = client->next;
    if (!client && fresh) {
        client = fresh;
        client->next = clients;
        client->references++;
        clients = client;
    }
    if (client) client->references++;
    pthread_mutex_unlock(&lock);
    return client;
}

static bool expire_one(void) {
    pthread_mutex_lock(&lock);
    Client **link = &clients;
    while (*link && ((*link)->references > 1 || clock_nanos() - (*link)->last_use_nanos < IDLE_NANOS))
        link = &(*link)->next;
    Client *idle = *link;
    if (idle) *link = idle->next;
    pthread_mutex_unlock(&lock);
    let_go(&idle);
    return idle != NULL;
}

Client *client_find(Arena *holder, const char *id, bool opens) {
    if (!*id || strlen(id) > MAX_ID_BYTES)
        error_raise("INVALID_HANDLE.FORMAT", "A session id has 1 to %d bytes.", MAX_ID_BYTES);
    Client **found = new_slot(holder), **fresh = new_slot(holder);
    *found = find_or_list(id, NULL);
    if (*found || !opens) return *found;

    while (!serves_one_program && expire_one()) continue;
    if (client_count >= MAX_CLIENTS)
        error_raise("TOO_MANY_SESSIONS", "The server has %d sessions, which is its limit.", MAX_CLIENTS);
    Arena *arena = arena_create(NULL);
    Client *client = *fresh = arena_new(arena, Client);
    *client = (Client){.arena = arena, .number = ++last_number, .references = 1};
    client_count++;
    client->id = arena_strdup(arena, id);
    client->session = session_create();
    list_each (setting, first_settings) session_set(client->session, setting->key, setting->value);
    *found = find_or_list(id, client);
    return *found;
}

void client_release(Client *client) {
    pthread_mutex_lock(&lock);
    for (Operation *operation = client->operations; operation; operation = operation->next) rpc_cancel(operation->rpc);
    Client **link = &clients;
    while (*link && *link != client) link = &(*link)->next;
    if (*link) {
        *link = client->next;
        client->references--;
    }
    pthread_mutex_unlock(&lock);
}

static void remove_operation(void *argument) {
    Operation *operation = argument;
    pthread_mutex_lock(&lock);
    Operation **link = &operation->client->operations;
    while (*link != operation) link = &(*link)->next;
    *link = operation->next;
    pthread_mutex_unlock(&lock);
}

void client_add_operation(Arena *holder, Operation *operation) {
    arena_on_release(holder, remove_operation, operation);
    pthread_mutex_lock(&lock);
    operation->next = operation->client->operations;
    operation->client->operations = operation;
    pthread_mutex_unlock(&lock);
}

static bool is_meant(const Operation *operation, const char *id, const char *tag) {
    list_each (own, operation->tags)
        if (tag && strcmp(*own, tag) == 0) return true;
    return id ? strcmp(operation->id, id) == 0 : !tag;
}

NameList client_interrupt(Arena *arena, Client *client, const char *id, const char *tag) {
    char ids[MAX_REPORTED_OPERATIONS][MAX_ID_BYTES];
    uint32_t count = 0;
    pthread_mutex_lock(&lock);
    for (Operation *operation = client->operations; operation; operation = operation->next) {
        if (!is_meant(operation, id, tag)) continue;
        rpc_cancel(operation->rpc);
        if (count < MAX_REPORTED_OPERATIONS) snprintf(ids[count++], MAX_ID_BYTES, "%s", operation->id);
    }
    pthread_mutex_unlock(&lock);
    NameList names = {0};
    for (uint32_t i = 0; i < count; i++) list_push(arena, &names, arena_strdup(arena, ids[i]));
    return names;
}
